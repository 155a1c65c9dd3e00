"""A run for another limit, made by setting a trained policy's dial anew."""

import shutil
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tailbound.algos import TailSAC
from tailbound.envs.foreign.interpreter import located
from tailbound.errors import InputError
from tailbound.judge import tasks
from tailbound.judge.baseline import Baseline
from tailbound.learn import defaults
from tailbound.learn.priced.charges import has_shape_of
from tailbound.policy.origin import PlayedTask
from tailbound.policy.priced import Dial, Priced, covered, has_budget
from tailbound.risk.constraint import Constraint, as_hard, goals_of, is_hard, limits_of
from tailbound.risk.grammar import parse_all, parse_objective, parse_saved
from tailbound.risk.measures import Chance
from tailbound.runs import compat
from tailbound.runs.advice import advice
from tailbound.runs.controllers import agent_for, name_of_agent
from tailbound.runs.envs import Envs, looked_at
from tailbound.runs.episode_log import EpisodeLog
from tailbound.runs.folder import Folder, claim
from tailbound.runs.job import Job, resolve
from tailbound.runs.loop import backends
from tailbound.runs.nevers import is_never
from tailbound.runs.progress import announce, in_words
from tailbound.runs.saved import METRICS, Run
from tailbound.runs.shipping import calibrated, final_verdict, with_baseline
from tailbound.runs.spec import RunSpec
from tailbound.text import number

INSTEAD = "To train for it from this run's policy, use `train` with --init RUN (init=run)."


def retargeted(run: Run, asked: RunSpec) -> Run:
    """`asked` has the new constraints, and where to play. What it leaves out is the run's."""
    began, say, policy = time.monotonic(), partial(announce, quiet=asked.quiet), run.policy
    if not isinstance(memory := policy.memory, Priced):
        raise InputError(f"A policy of {run.config['algo']} serves only its own limit. {INSTEAD}")
    # The signs that the run found still hold, so its limits of 0 mean what they meant.
    hard = parse_saved(compat.nevers(run.config))
    unsigned = frozenset(c.total.signal for c in hard if not is_never(c, ()))
    wanted = parse_all(asked.constraint or "none")
    constraints = _matched(wanted, limits_of(memory.constraints), run.config["cover"], unsigned)
    job = _job(run, asked, constraints, unsigned)
    config = job.config() | {name: run.config[name] for name in ("steps", "settings", "cover")}
    out = None if asked.out is None else Path(asked.out)
    with claim(out and out.absolute(), config, asked.resume) as folder:
        if isinstance(folder, Folder):
            if finished := folder.finished():
                return replace(finished, path=out)
            if run.path and (run.path / METRICS).is_file():
                shutil.copyfile(run.path / METRICS, folder.path / METRICS)
        count = job.step_count._replace(training=0)
        say(f"{in_words(job.env_info.name, constraints)}\n{count}.")
        log = EpisodeLog.after(job.env_info, policy.origin)
        with backends(job, count, say) as (backend, judge):
            choice = calibrated(
                job, policy, _first_dial(run, memory, constraints), log, backend, say
            )
            policy, verdict = final_verdict(job, choice, log, judge(), say)
        verdict = with_baseline(job, verdict, say)
        verdict = replace(verdict, notes=(*verdict.notes, *advice(job, [], choice, verdict)))
        made = Run(policy, verdict, config, run.steps, time.monotonic() - began, None, sum(count))
        return replace(folder.finish(made), path=out)


def _matched(
    wanted: Sequence[Constraint],
    trained: Sequence[Constraint],
    cover: Sequence[float] | None,
    unsigned: frozenset[str],
) -> tuple[Constraint, ...]:
    """The new constraints, each in the place of the trained one that it stands for."""
    left, matched = list(wanted), []
    for old in trained:
        meant = {c: as_hard(c) if is_hard(old) and is_never(c, unsigned) else c for c in left}
        if not (alike := [new for new in left if has_shape_of(meant[new], old)]):
            break
        new = min(alike, key=lambda new: meant[new].measure != old.measure)
        _require_covered(meant[new], old, cover)
        matched.append(left.pop(left.index(new)))
    if left or not matched or len(matched) < len(trained):
        known = " and ".join(map(str, trained)) or "no constraint"
        raise InputError(
            f"The run was trained under {known}, and serves only other limits and tail levels of "
            f"the same, with one for each. {INSTEAD}"
        )
    return tuple(matched)


def _require_covered(new: Constraint, old: Constraint, cover: Sequence[float] | None) -> None:
    ranges = [("limits", new.limit, covered(old.limit, cover))]
    if isinstance(old.measure, Chance):
        ranges.append(("thresholds", new.level, covered(old.level, None)))
    for what, value, (low, high) in ranges:
        if not low <= value <= high:
            raise InputError(
                f"The run covers {what} on {old.quantity} from {number(low)} to {number(high)}, "
                f"and not {number(value)}. {INSTEAD} There, `cover` widens the range."
            )


def _job(
    run: Run, asked: RunSpec, constraints: Sequence[Constraint], unsigned: frozenset[str]
) -> Job:
    """Its seed is its own, so that the verdict's episodes are not those of the run's."""
    policy, origin, written = run.policy, run.policy.origin, [str(c) for c in constraints]

    goals = goals_of(constraints, parse_objective(origin.objective))

    def inspected(task: PlayedTask, env: Any, kwargs: Mapping[str, Any] | None) -> Any:
        factory = tasks.factory_like(task, located(env, asked.env_python), kwargs)
        return tasks.env_info_for(policy, task, factory, goals, None)

    def look() -> Envs:
        training, held_out = inspected(origin.task, asked.env, asked.env_kwargs), None
        if origin.held_out or asked.eval_env is not None or asked.eval_env_kwargs is not None:
            task = origin.held_out or origin.task
            same = asked.eval_env is None and task.env == origin.task.env
            held_out = inspected(task, asked.env if same else asked.eval_env, asked.eval_env_kwargs)
        envs = Envs(training, held_out, policy, unsigned=unsigned)
        if asked.baseline is None:
            return envs
        name, agent = name_of_agent(asked.baseline), agent_for(asked.baseline)
        return envs._replace(baseline=Baseline.of(name, agent, held_out or training, goals))

    seed = zlib.crc32(repr((run.config["seed"], asked.seed, written)).encode())
    spec = replace(
        asked,
        constraint=written,
        objective=origin.objective,
        algo=TailSAC(width=policy.network.widths[0]),
        init=policy,
        seed=seed,
        steps=run.steps,
    )
    job = resolve(spec, looked_at(look, spec))
    rounds, each = defaults.recalibration(job.plan.episodes)
    return replace(job, plan=replace(job.plan, candidates=rounds, validation_episodes=each))


def _first_dial(run: Run, memory: Priced, constraints: Sequence[Constraint]) -> Dial:
    """The budget moves with the limit."""
    before = parse_all(run.config["constraints"])
    log_prices, budgets = (np.array(part, float) for part in memory.dial)
    moves = [
        (new.threshold - old.threshold) * has_budget(new)
        for new, old in zip(constraints, before, strict=True)
    ]
    budgets[: len(moves)] += moves  # an objective's comes last, and stays
    return Dial(log_prices, budgets)
