"""The training loop: rounds of learning, the choice of a policy, and its verdict."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from tailbound.algos import TailSAC
from tailbound.errors import InputError
from tailbound.hardware.lanes import lanes
from tailbound.hardware.precision import users_precision
from tailbound.hardware.program import RUN_ONCE, Program
from tailbound.judge.evaluate import open_judge
from tailbound.learn.constraints.targets import aim, past_its_aim
from tailbound.learn.imitation import imitated, pupil_for
from tailbound.learn.problem import Aims
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Objective, limits_of, objective_of
from tailbound.rollout.backend import Backend, open_backend
from tailbound.rollout.rounds import RoundSpec, Trainer, keys_at, strongly_typed
from tailbound.runs.advice import advice
from tailbound.runs.contract import notes_of, require_first_state, require_new_names
from tailbound.runs.controllers import name_of_agent
from tailbound.runs.episode_log import EpisodeLog
from tailbound.runs.folder import Folder, NoFolder
from tailbound.runs.inheritance import bequeathed
from tailbound.runs.job import Job
from tailbound.runs.progress import Progress
from tailbound.runs.saved import Run
from tailbound.runs.shipping import final_verdict, pick, with_baseline
from tailbound.runs.snapshots import Snapshots
from tailbound.runs.step_count import StepCount
from tailbound.text import Say

Row = dict[str, float]

ROUNDS_BETWEEN_AIMS = 0.04
FRESH_SHARE = 0.1
"""This latest share of all episodes so far still tells of the present policy."""
FEWEST_EPISODES = 100
SECONDS_BETWEEN_CHECKPOINTS = 30


class Training(NamedTuple):
    """All that a checkpoint holds. Its keys are the paths of fields, so a rename needs `compat`."""

    rounds: np.ndarray
    seconds: np.ndarray
    state: Any
    env_state: Any
    episode_log: EpisodeLog
    aims: Aims
    snapshots: Snapshots
    taught: Policy | None = None
    """The first policy, if that imitates a controller. It is shipped unless it is bettered."""


def run(job: Job, folder: Folder | NoFolder, progress: Progress) -> Run:
    began, say, plan = time.monotonic(), progress.announce, job.plan
    pupil = _pupil(job, folder, say) if job.problem.taught else None
    with backends(job, job.step_count, say) as (backend, judge):
        progress.announce_duration(backend.processes)
        training, trainer = _start(job, backend, pupil)
        training = folder.restore(training)
        began -= float(training.seconds)
        with progress.training(int(training.rounds) * plan.steps_per_round):
            rows = folder.rows()
            training = _train(job, trainer, training, folder, progress, began, rows)
        snapshots = training.snapshots.with_last(job.method.policy(training.state))
        choice = pick(job, snapshots, training.episode_log, backend, say, training.taught)
        policy, verdict = final_verdict(job, choice, training.episode_log, judge(), say)
    verdict = with_baseline(job, verdict, say)
    notes = *advice(job, rows, choice, verdict), *notes_of(job, training.state, policy)
    verdict = replace(verdict, notes=(*verdict.notes, *notes))
    steps, seconds = int(training.rounds) * plan.steps_per_round, time.monotonic() - began
    count = sum(job.step_count._replace(training=steps))
    return folder.finish(Run(policy, verdict, job.config(), steps, seconds, None, count))


@contextmanager
def backends(
    job: Job, count: StepCount, say: Say
) -> Iterator[tuple[Backend, Callable[[], Backend]]]:
    """That of training, and a function that gives that of the verdict once training is over."""
    plan, workers, held_out = job.plan, job.spec.workers, job.envs.held_out
    own = count.training + count.validation + (0 if held_out else count.verdict)
    caps = (own, count.verdict) if job.spec.total_steps else (None, None)
    with ExitStack() as stack:
        opening = open_backend(job.env_info, plan.slots, own, workers, say, cap=caps[0])
        backend = stack.enter_context(opening)

        def judge() -> Backend:
            if not held_out:
                return backend
            stack.close()  # some simulators can be open only once at a time
            opening = open_judge(held_out, plan.episodes, workers, say, True, plan.slots, caps[1])
            return stack.enter_context(opening)

        yield backend, judge


def _pupil(job: Job, folder: Folder | NoFolder, say: Say) -> Policy:
    """A run that continues has it in its checkpoint, and needs only its shape."""
    method, key = job.method, keys_at(job.seeds.key(), -1)[0]
    pupil = pupil_for(jax.eval_shape(lambda: method.policy(method.init(job.problem, key))), key)
    if folder.has_checkpoint:
        return pupil
    say(f"imitating {name_of_agent(job.spec.init)} for {job.envs.lessons:,} steps")
    return imitated(pupil, job.envs.teacher, job.env_info, job.envs.lessons, job.seeds)


def _start(job: Job, backend: Backend, pupil: Policy | None = None) -> tuple[Training, Trainer]:
    method, problem, plan = job.method, job.problem, job.plan
    seeds, mesh = job.seeds, lanes() if method.two_lanes else None

    def init(key: Any, pupil: Policy | None) -> Any:
        begun = replace(problem, parent=pupil) if pupil else problem
        return strongly_typed(method.init(begun, keys_at(key, -1)[0]))

    def update(state: Any, segment: Any, aims: Aims, iteration: Any, key: Any) -> Any:
        return method.update(problem, state, segment, aims, iteration / problem.iterations, key)

    state = Program(init, RUN_ONCE)(seeds.key(), pupil)
    if isinstance(method, TailSAC):
        state = bequeathed(job, state)
    if method.code_digest:
        require_first_state(job, state)
    policy, log = method.policy(state), EpisodeLog.init(job.env_info, 2 * plan.episodes)
    kept = backend.start(policy, seeds), log, _aims(job, log, 0), Snapshots.init(policy)
    rounds = RoundSpec(update, method.policy, plan.segment_length, plan.iterations, seeds, mesh)
    rounds = rounds._replace(total=problem.iterations, overlaps=method.learns_while_collecting)
    first = Training(np.array(0), np.array(0.0), state, *kept, policy if pupil else None)
    return first, backend.trainer(rounds)


def _train(
    job: Job,
    trainer: Trainer,
    training: Training,
    folder: Folder | NoFolder,
    progress: Progress,
    began: float,
    rows: list[Row],
) -> Training:
    """It adds to `rows`."""
    callback = job.spec.callback
    due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    try:
        while training.rounds < job.plan.rounds:
            following, row = _round(job, trainer, training, began)
            folder.log(row)
            rows.append(row)
            training = following
            progress.update(row)
            if callback and _says_stop(users_precision()(callback)(dict(row))):
                break
            if (now := time.monotonic()) > due:
                folder.checkpoint(training, wait=not job.method.learns_while_collecting)
                due = now + max(SECONDS_BETWEEN_CHECKPOINTS, 20 * (time.monotonic() - now))
        folder.checkpoint(training)
    except BaseException:
        folder.checkpoint(training)  # always that of a whole round, however we leave
        raise
    return training


def _says_stop(answer: Any) -> bool:
    return isinstance(answer, bool | np.bool) and not answer


def _round(job: Job, trainer: Trainer, training: Training, began: float) -> tuple[Training, Row]:
    state, env_state, stats, metrics, finite = trainer(
        training.state, training.env_state, training.aims, int(training.rounds)
    )
    episode_log = training.episode_log.extended(job.env_info, stats)
    if not finite:  # a fault of the environment would be its cause, and has been raised above
        raise InputError(
            f"Learning overflowed float32. If {job.env_info.name} gives observations, rewards "
            "or signals past about 1e15, scale them down; otherwise lower the learning rate."
        )
    rounds, planned = int(training.rounds) + 1, job.plan.rounds
    aims = training.aims
    if job.method.follows_aims and rounds % math.ceil(ROUNDS_BETWEEN_AIMS * planned) == 0:
        aims = _aims(job, episode_log, rounds / planned)
    seconds = time.monotonic() - began
    latest = episode_log.latest(max(int(stats.whole.sum()), FEWEST_EPISODES))
    row: Row = {"steps": rounds * job.plan.steps_per_round, "seconds": seconds}
    snapshots = training.snapshots
    if len(latest):
        excess = _excess(job, latest, aims)
        objective = objective_of(job.problem.constraints)
        merit = objective.merit(latest[:, job.problem.column(objective)])
        snapshots = snapshots.updated(job.method.policy(state), excess, merit, rounds / planned)
    row |= _measured(job, latest)
    require_new_names(job, metrics, row)
    row |= {name: float(np.mean(values)) for name, values in metrics.items()}
    row |= {
        f"aim of {c}": float(limit)
        for c, limit in zip(job.problem.constraints, aims.limits, strict=True)
        if job.method.follows_aims and not isinstance(c, Objective)
    }
    kept = state, env_state, episode_log, aims, snapshots, training.taught
    return Training(np.array(rounds), np.array(seconds), *kept), row


def _measured(job: Job, totals: np.ndarray) -> Row:
    if not len(totals):
        return dict.fromkeys(["return", *(c.quantity for c in job.goals)], math.nan)
    risks = {c.quantity: c.estimate(totals[:, job.problem.column(c)]) for c in job.goals}
    return {"return": float(totals[:, 0].mean()), **risks}


def _excess(job: Job, totals: np.ndarray, aims: Aims) -> float:
    """How far the risk of these episodes is past its aim, relative to the limit, at the worst."""
    excesses = [
        past_its_aim(c, totals[:, job.problem.column(c)], float(limit)) / (abs(c.allowed) or 1)
        for c, limit in zip(job.problem.constraints, aims.limits, strict=True)
        if not isinstance(c, Objective)
    ]
    return float(max(excesses, default=0))


def _aims(job: Job, episode_log: EpisodeLog, progress: float) -> Aims:
    fresh = max(int(FRESH_SHARE * episode_log.seen), FEWEST_EPISODES)
    latest = episode_log.latest(min(job.plan.episodes, fresh))
    histories = episode_log.histories(job.env_info, latest)
    constraints, episodes = job.problem.constraints, job.plan.episodes
    columns = [latest[:, job.problem.column(c)] for c in constraints]
    pairs = [
        aim(c, totals, histories[c.total], episodes, progress, len(limits_of(constraints)))
        for c, totals in zip(constraints, columns, strict=True)
    ]
    arrays: Any = np.array([p[0] for p in pairs], np.float32), np.array([p[1] for p in pairs], bool)
    return Aims(*arrays)
