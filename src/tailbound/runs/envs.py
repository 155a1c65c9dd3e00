"""The slow half of resolving a run: a look at its environments, which a sweep's runs share."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tailbound.envs.factory import EnvFactory
from tailbound.envs.foreign.interpreter import located
from tailbound.envs.host.env import HostEnv
from tailbound.envs.info import EnvInfo, inspect_env
from tailbound.envs.naming import factory_for
from tailbound.envs.observations import require_usable
from tailbound.envs.worlds import randomised
from tailbound.errors import InputError
from tailbound.judge.baseline import Baseline
from tailbound.judge.tasks import inspect_like
from tailbound.learn import defaults
from tailbound.policy.policy import Policy
from tailbound.risk.check import fewest_episodes
from tailbound.risk.constraint import Constraint, goals_of, limits_of, totals_of
from tailbound.risk.grammar import parse_all, parse_objective
from tailbound.runs import compat
from tailbound.runs.controllers import agent_for, is_ours, name_of_agent
from tailbound.runs.folder import Folder
from tailbound.runs.history import AUTO, found_history
from tailbound.runs.nevers import unsigned_signals
from tailbound.runs.saved import begun_config, our_policy
from tailbound.runs.spec import Constraints, RunSpec


class Envs(NamedTuple):
    training: EnvInfo
    held_out: EnvInfo | None
    """The verdict is reached here, if not in `training`."""
    parent: Policy | None
    """The policy of `init`, whose spaces they share."""
    looked: int = 0
    """The steps that it took to look at them."""
    unsigned: frozenset[str] = frozenset()
    """The signals under a limit of 0 that were never negative in that look."""
    history: int = 0
    """The steps that it suggests a policy should remember, if it was asked."""
    baseline: Baseline | None = None
    teacher: Any = None
    """The controller of `init`, if that is no policy of ours."""
    lessons: int = 0
    """The steps in which it is imitated."""


def inspect_envs(spec: RunSpec) -> Envs:
    return looked_at(partial(_inspected, spec), spec)


def looked_at(look: Callable[[], Envs], spec: RunSpec) -> Envs:
    """It counts the steps, with those that compare copies wherever several may be used."""
    before, envs = HostEnv.steps_of_all, look()
    for env_info in envs[:2]:
        if env_info and not env_info.pure and spec.num_envs != 1:
            _ = env_info.copies
    return envs._replace(looked=HostEnv.steps_of_all - before)


def _inspected(spec: RunSpec) -> Envs:
    controller = None if spec.baseline is None else agent_for(spec.baseline)
    teacher = None if spec.init is None or is_ours(spec.init) else agent_for(spec.init)
    factory, goals = read_task(
        located(spec.env, spec.env_python), spec.env_kwargs, spec.constraint, spec.objective
    )
    factory, constraints = randomised(factory, spec.randomise), limits_of(goals)
    totals, limited = totals_of(goals), [goal.total for goal in goals]
    parent, held_out = _parent(spec.init) if is_ours(spec.init) else None, None
    begun = begun_config(spec.out)
    if parent is not None and spec.action_bounds is None:
        training = inspect_like(parent.interface, factory, totals, spec.horizon, limited)
    else:
        masks = bool(parent.observations.mask) if parent else compat.masks(begun)
        training = inspect_env(factory, totals, spec.horizon, spec.action_bounds, limited, masks)
    if not (parent or begun):
        require_usable(training.facts.observation_space)
    spaces = training.observations, training.actions
    if parent and (parent.observations, parent.actions) != spaces:
        raise InputError(
            "The policy of init was trained with other spaces or action_bounds than "
            f"{training.name} has here. Give the same ones, or leave out init."
        )
    if spec.eval_env is not None or spec.eval_env_kwargs is not None:
        other = spec.env if spec.eval_env is None else spec.eval_env
        factory = factory_for(located(other, spec.env_python), spec.eval_env_kwargs)
        factory = randomised(factory, spec.randomise)
        held_out = inspect_like(training, factory, totals, spec.horizon, limited)
    unsigned = unsigned_signals(training, constraints, spec.total_steps)
    history = 0 if parent else _history(spec, training, goals)
    envs = Envs(training, held_out, parent, 0, unsigned, history)
    if teacher is not None:
        Baseline.of("", teacher, training, goals)  # it must be able to play
        lessons = defaults.lessons(training, spec.steps or spec.total_steps)
        envs = envs._replace(teacher=teacher, lessons=lessons)
    if controller is not None:
        name = name_of_agent(spec.baseline)
        envs = envs._replace(baseline=Baseline.of(name, controller, held_out or training, goals))
    return envs


def _history(spec: RunSpec, env_info: EnvInfo, constraints: Sequence[Constraint]) -> int:
    """Under a total, the trial is paid from what the least verdict leaves."""
    remembers = spec.algo is None or spec.algo.remembers
    if spec.history != AUTO or not remembers:
        return 0
    if spec.randomise:  # only the past can tell a policy which world it is in
        return defaults.history(env_info, spec.repeat or 1)
    steps = spec.steps
    if spec.total_steps:
        episodes = spec.episodes or max(map(fewest_episodes, constraints), default=0)
        left = spec.total_steps - episodes * env_info.horizon - (steps or 0)
        steps = max(min(left, steps or left), 1)
    return found_history(env_info, steps, spec.repeat or 1)


def read_task(
    env: Any, env_kwargs: Mapping[str, Any] | None, constraint: Constraints, objective: Any = None
) -> tuple[EnvFactory, tuple[Constraint, ...]]:
    """With its goals. Text is parsed first, so that a slip does not wait for a slow environment."""
    wanted = None if objective is None else parse_objective(objective)
    written = None if constraint is None else parse_all(constraint)
    factory = factory_for(env, env_kwargs)
    written = parse_all(factory.preset.constraint) if written is None else written
    return factory, goals_of(written, wanted or parse_objective(factory.preset.objective))


def _parent(init: Any) -> Policy:
    """An unfinished run will do, so that the training of one that cannot end is not lost."""
    latest = Folder(Path(init)).latest_policy() if isinstance(init, str | PathLike) else None
    return latest or our_policy(init, "start a run")
