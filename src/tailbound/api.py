"""The public functions."""

import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tailbound import algos
from tailbound.algos import PPO, RAC, Method, PPOLag, RACPaper, TailPPO
from tailbound.deploy.exported import Exported, write_onnx
from tailbound.envs.compiled import CompiledEnv, Step
from tailbound.envs.matrices import tabular
from tailbound.envs.source import Source, resolve
from tailbound.envs.survey import Survey
from tailbound.envs.surveying import survey
from tailbound.envs.world import examine
from tailbound.errors import InputError
from tailbound.exact import solve as exact
from tailbound.exact.linear import require_linear
from tailbound.exact.solution import Solution
from tailbound.exact.tables import require_tables
from tailbound.judge import evaluate as judging
from tailbound.judge.verdict import Verdict
from tailbound.learn.cost_critics import Critics
from tailbound.learn.settings import Learning
from tailbound.limits import require_sizes
from tailbound.policy.policy import Policy
from tailbound.risk.check import Check
from tailbound.risk.constraint import Constraint, totals_of
from tailbound.risk.grammar import parse_all
from tailbound.runs import loop
from tailbound.runs.files import digest_of
from tailbound.runs.folder import Folder, claim
from tailbound.runs.interrupts import unwinding_on_signals
from tailbound.runs.job import Job, Parent
from tailbound.runs.plan import STEPS_ONE_AT_A_TIME, Sizes, default_episodes, default_steps
from tailbound.runs.progress import Progress, announce, in_words
from tailbound.runs.saved import Run, load_policy, load_run

__all__ = [
    "PPO",
    "RAC",
    "Check",
    "CompiledEnv",
    "Critics",
    "Learning",
    "PPOLag",
    "Policy",
    "RACPaper",
    "Run",
    "Solution",
    "Step",
    "Survey",
    "TailPPO",
    "Verdict",
    "check",
    "evaluate",
    "export",
    "load",
    "solve",
    "tabular",
    "train",
]

Constraints = str | Sequence[str] | None
AnyPath = str | PathLike[str]


def train(
    env: Any,
    constraint: Constraints = None,
    *,
    algo: str | Method = "tail-ppo",
    steps: int | None = None,
    seed: int = 0,
    out: AnyPath | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    eval_env: Any = None,
    eval_env_kwargs: Mapping[str, Any] | None = None,
    init: Policy | Run | AnyPath | None = None,
    horizon: int | None = None,
    num_envs: int | None = None,
    workers: int | None = None,
    repeat: int | None = None,
    episodes: int | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
    deterministic: bool = False,
    resume: bool = False,
    callback: loop.Callback | None = None,
    quiet: bool = False,
) -> Run:
    """Train for the highest mean return under `constraint`, and judge the policy that results.

    Args:
        env: A built-in task, a Gymnasium id, `module:EnvId`, `path/to/file.py:name`, a class or
            factory, an environment object, or a compiled environment.
        constraint: Such as `"cvar(cost, 0.9) <= 25"`, a list of them, or `"none"`. By default a
            built-in task's own, and otherwise none.
        algo: A method's name, or its settings, such as `tb.PPOLag(multiplier="pid")`.
        steps: Environment steps, rounded to whole batches. By default the task's preset, or a
            number worked out from the horizon.
        seed: The same seed gives the same run.
        out: The run's folder. The same call again continues it. With None, nothing is written.
        env_kwargs: Arguments of the environment's constructor.
        eval_env: Reach the verdict here, as on held-out data. Nothing else plays on it.
        eval_env_kwargs: Arguments of its constructor. Given alone, they go to `env` again.
        init: A run, its folder (finished or not) or its policy, to start from.
        horizon: End every episode after this many steps.
        num_envs: Environments stepped side by side.
        workers: Processes that step a Gymnasium environment, this one included. By default as
            many as its speed is worth. The number never changes the result.
        repeat: Hold each action for this many steps.
        episodes: Episodes of the verdict.
        action_bounds: `(low, high)`, narrower than those of a Box action space.
        deterministic: Ship only a policy that draws nothing.
        resume: Vouch that your own environment is unchanged since it was used in `out`.
        callback: Gets each row of metrics. If it returns False, training stops and is judged.
        quiet: Print no progress.
    """
    given = Sizes(steps, horizon, num_envs, repeat, episodes)
    require_sizes(seed, workers=workers, **given._asdict())
    sizes = Sizes._make(size and int(size) for size in given)
    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function of a row of metrics, not {callback!r}.")
    method = algos.resolve(algo)
    parent = None if init is None else _parent(init)
    source, constraints = _posed(env, env_kwargs, constraint)
    totals, held_out = totals_of(constraints), None
    if parent is not None and action_bounds is None:
        world = judging.examine_like(parent.policy.interface, source, totals, sizes.horizon)
    else:
        world = examine(source, totals, sizes.horizon, action_bounds)
    if eval_env is not None or eval_env_kwargs is not None:
        other = resolve(env if eval_env is None else eval_env, eval_env_kwargs)
        held_out = judging.examine_like(world, other, totals, sizes.horizon)
    job = Job.of(
        world, held_out, constraints, method, sizes, int(seed), bool(deterministic), parent
    )
    with (
        unwinding_on_signals(),
        claim(None if out is None else Path(out), job.config(), resume) as folder,
    ):
        if finished := folder.finished():
            announce(f"{out} holds this run, finished.", quiet)
            return finished
        job = folder.job(job)
        progress = Progress(job, quiet)
        progress.introduce(out)
        try:
            return loop.run(job, folder, progress, callback, workers)
        except KeyboardInterrupt as interrupt:
            if out is not None:
                flags = f"--out {shlex.quote(str(out))}" + " --resume" * job.config()["own_env"]
                interrupt.add_note(f"the same command continues this run, given {flags}")
            raise


def check(
    env: Any,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> Survey:
    """What we see in an environment under random actions. `str()` says it in words.

    Args:
        env: As in `train`, and so are `env_kwargs`, `horizon` and `action_bounds`.
        episodes: By default 100, or as many as ten seconds allow.
        seed: Another seed gives other episodes.
    """
    require_sizes(seed, horizon=horizon, episodes=episodes)
    world = examine(resolve(env, env_kwargs), totals_of(()), horizon, action_bounds)
    return survey(world, episodes, int(seed))


def load(path: AnyPath) -> Run:
    """A finished run, with its policy and verdict. It needs no environment and runs no code."""
    return load_run(Path(path))


def evaluate(
    policy: Any,
    env: Any = None,
    constraint: Constraints = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> Verdict:
    """Judge a policy on episodes that no run has trained on or been judged on.

    Args:
        policy: A policy, a run or its folder, an exported file, a function from an observation
            to an action, or any object whose `episode(seed)` has `act(obs, info, reward)`.
        env: As in `train`. By default the one it was trained on, unless that was your own.
        constraint: By default those it was trained under, or else a built-in task's own.
        episodes: By default as many as `train` would judge, or fewer if the policy is not ours.
        seed: Another seed gives other episodes.
        env_kwargs: By default those of training, on the same environment.
        horizon: By default that of training, on the same environment.
        workers: As in `train`. Only a policy of ours is played in batches, and so by workers.
        quiet: Print no progress.
    """
    require_sizes(seed, horizon=horizon, episodes=episodes, workers=workers)
    written = None if constraint is None else parse_all(constraint)
    agent = _agent(policy)
    origin = judging.origin_of(agent)
    source = judging.source_for(origin, env, env_kwargs)
    if written is None:
        written = parse_all(origin.constraints) if origin.env else _task_constraints(source)
    world = judging.world_for(agent, source, written, horizon)
    steps = default_steps(world) if isinstance(agent, Policy) else STEPS_ONE_AT_A_TIME
    episodes = episodes or default_episodes(world, written, steps)
    announce(f"{in_words(source.name, written)}\njudging on {episodes:,} fresh episodes", quiet)
    say = partial(announce, quiet=quiet)
    return judging.evaluate(agent, world, written, int(episodes), int(seed), workers, say)


def solve(
    env: Any,
    constraint: Constraints = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
) -> Solution:
    """The exact optimum over all policies, or the least risk if the limit is impossible.

    Args:
        env: A tabular built-in task, `tb.tabular(...)`, or one of Gymnasium's toy-text
            environments, named in any of the ways that `train` takes.
        constraint: As in `train`, but not `wang` or `cpw`.
        env_kwargs: Arguments of the environment's constructor.
        horizon: End every episode after this many steps.
    """
    require_sizes(horizon=horizon)
    source, constraints = _posed(env, env_kwargs, constraint)
    require_linear(constraints)
    require_tables(source)
    return exact.solve(examine(source, totals_of(constraints), horizon), constraints)


def export(policy: Policy | Run | AnyPath, out: AnyPath) -> Path:
    """Write the whole policy as one ONNX graph, which needs only onnxruntime."""
    write_onnx(_our_policy(policy, "be exported"), Path(out))
    return Path(out)


def _parent(init: Any) -> Parent:
    """Also from a run that cannot be finished, so that its training is not lost."""
    if isinstance(init, str | PathLike):
        policy = Folder(Path(init)).latest_policy() or _our_policy(init, "start a run")
        return Parent(policy, str(Path(init)))
    policy = _our_policy(init, "start a run")
    return Parent(policy, digest_of(policy))


def _our_policy(policy: Any, purpose: str) -> Policy:
    agent = _agent(policy)
    if not isinstance(agent, Policy):
        raise InputError(f"Only a policy that tailbound trained can {purpose}. Give its run.")
    return agent


def _agent(policy: Any) -> Any:
    if isinstance(policy, str | PathLike):
        path = Path(policy)
        if not path.is_file():
            return load_run(path).policy
        return Exported(path) if path.suffix == ".onnx" else load_policy(path)
    if isinstance(policy, Run):
        return policy.policy
    if not (callable(policy) or hasattr(policy, "episode")):
        raise InputError(
            f"{policy!r} is not a policy. Give a run, or a function of the observation."
        )
    return policy


def _posed(
    env: Any, env_kwargs: Mapping[str, Any] | None, constraint: Constraints
) -> tuple[Source, tuple[Constraint, ...]]:
    """The text is parsed first, so that a typing mistake does not wait for a slow environment."""
    written = None if constraint is None else parse_all(constraint)
    source = resolve(env, env_kwargs)
    return source, _task_constraints(source) if written is None else written


def _task_constraints(source: Source) -> tuple[Constraint, ...]:
    return parse_all(source.task.constraint) if source.task else ()
