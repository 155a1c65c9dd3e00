"""The task of a later verdict: the run's own, however it is spelt, but for what is given."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from tailbound.envs.factory import NOT_SAVED, EnvFactory, as_saved
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.ranges import ARGUMENT
from tailbound.envs.info import EnvInfo, inspect_env
from tailbound.envs.naming import factory_for, is_object, name_of
from tailbound.envs.worlds import as_ranges, canonical, randomised
from tailbound.errors import InputError
from tailbound.policy.episode import Interface
from tailbound.policy.origin import Origin, PlayedTask
from tailbound.risk.constraint import Constraint, totals_of
from tailbound.risk.totals import Total
from tailbound.rollout.graphs import plays_in_batches

UNNAMED = ("<lambda>", "partial")


def origin_of(agent: Any) -> Origin:
    origin = getattr(agent, "origin", None)
    return origin if isinstance(origin, Origin) else Origin()


def task_named(origin: Origin, env: Any) -> PlayedTask:
    """The task of training, unless `env` can only be the held-out one."""
    held_out, name = origin.held_out, env is not None and _short(name_of(env))
    return (
        held_out
        if held_out and _short(held_out.env) == name != _short(origin.task.env)
        else origin.task
    )


def factory_like(
    task: PlayedTask,
    env: Any,
    kwargs: Mapping[str, Any] | None,
    randomise: Mapping[str, Any] | None = None,
    fixed: str = "",
) -> EnvFactory:
    """The environment named, or else the task's. If it is the task's, so are its arguments and
    its ranges, but for an argument that is given, and the disturbance that is to be `fixed`."""
    factory = _with_arguments(task, env, kwargs)
    if randomise is None:
        ranges = json.loads(task.randomise) if _is_of(task, factory) else {}
        given = {canonical(ARGUMENT + name) for name in kwargs or {}}
        randomise = {name: ends for name, ends in ranges.items() if name not in given}
    ranges = as_ranges(randomise)
    return randomised(factory, {name: ranges[name] for name in ranges if name != canonical(fixed)})


def _with_arguments(task: PlayedTask, env: Any, kwargs: Mapping[str, Any] | None) -> EnvFactory:
    if env is None:
        # A name from a file is trusted only if using it imports nothing that the file chose.
        if task.own_env or ":" in task.env or not task.env:
            trained = f" The policy was trained on {task.env}." if task.env else ""
            raise InputError(f"Name the environment to evaluate on: --env ENV, or env=.{trained}")
        env = task.env
    if not isinstance(kwargs, Mapping | None) or is_object(env):
        return factory_for(env, kwargs)
    given = dict(kwargs or {})
    kept = {name: value for name, value in json.loads(task.env_kwargs).items() if name not in given}
    if kept and (name_of(env) != task.env or task.env in UNNAMED):
        with suppress(Exception):  # it may not be possible to make it without the run's arguments
            plain = factory_for(env, given)
            if not (kept := {k: v for k, v in kept.items() if _inherits(plain, task, k)}):
                return plain
    if lost := [name for name, value in kept.items() if NOT_SAVED in json.dumps(value)]:
        raise InputError(
            f"Some of the run's env_kwargs could not be saved: {', '.join(lost)}. Give them again."
        )
    return factory_for(env, kept | given)


def _inherits(factory: EnvFactory, task: PlayedTask, argument: str) -> bool:
    """An id such as Road-Hard-v0 stands for the arguments that it was registered with."""
    renamed = factory.name in UNNAMED or _short(factory.name) != _short(task.env)
    chosen = renamed and argument in factory.registered_arguments
    return _is_of(task, factory) and factory.takes(argument) and not chosen


def _is_of(task: PlayedTask, factory: EnvFactory) -> bool:
    """Whether the two are one environment, but perhaps for their arguments."""
    return factory.core == task.core if task.core else _short(factory.name) == _short(task.env)


def _short(name: str) -> str:
    """Without its file or module; a built-in task's Gymnasium id is that task."""
    return re.sub(r"^tailbound/(.*)-v0$", r"\1", name.rpartition(":")[2])


def env_info_for(
    agent: Any,
    task: PlayedTask,
    factory: EnvFactory,
    constraints: Sequence[Constraint],
    horizon: int | None,
) -> EnvInfo:
    return inspect_for(agent, factory, constraints, horizon or _horizon_for(task, factory))


def inspect_for(
    agent: Any, factory: EnvFactory, constraints: Sequence[Constraint], horizon: int | None
) -> EnvInfo:
    interface, limited = getattr(agent, "interface", None), [c.total for c in constraints]
    followed = agent.memory.totals if plays_in_batches(agent) else ()
    totals = tuple(dict.fromkeys([*totals_of(constraints), *followed]))
    # The agent may earn a reading in every episode, though the trial's random actions do not.
    tried = [total for total in limited if not total.needs_a_reading]
    if isinstance(interface, Interface):
        env_info = inspect_like(interface, factory, totals, horizon, tried)
    else:
        env_info = inspect_env(factory, totals, horizon, None, tried, masks=False, controller=agent)
    return env_info.configured(limited=tuple(limited))


def _horizon_for(task: PlayedTask, factory: EnvFactory) -> int | None:
    """The task's horizon, unless that was only declared and this environment declares its own."""
    then = json.loads(task.env_kwargs).get("max_episode_steps")
    if not _is_of(task, factory) or factory.kwargs.get("max_episode_steps", then) != then:
        return None
    return task.horizon if task.horizon != task.declared_horizon or not factory.horizon else None


def inspect_like(
    like: Interface | EnvInfo,
    factory: EnvFactory,
    totals: Sequence[Total],
    horizon: int | None,
    limited: Sequence[Total] = (),
    controller: Any = None,
) -> EnvInfo:
    """It must have the spaces of another environment or of a policy, and gets the same bounds."""
    with closing(HostEnv(factory.host_config)) as env:
        observations, action_space, name = env.observations, env.facts.action_space, factory.name
    fix = "A policy works only with the spaces that it was trained on."
    if like.observations.layout != observations.layout:
        raise InputError(
            f"The policy observes {like.observations.space}, but {name} gives "
            f"{observations.space}. {fix}"
        )
    if not like.actions.fit_within(action_space):
        raise InputError(f"The policy's actions do not fit {action_space}, of {name}. {fix}")
    masked = bool(like.observations.mask)
    env_info = inspect_env(
        factory, totals, horizon, like.actions.bounds, limited, masked, controller
    )
    if masked and not env_info.observations.mask:
        raise InputError(f"The policy needs an action mask, and {name} gives none. Add it there.")
    return env_info


def may_be(task: PlayedTask, env_info: EnvInfo) -> bool:
    """Whether an episode of the task could be one of this environment, or the start of one."""
    factory, cut = env_info.factory, env_info.host_config.horizon
    then, now = (
        as_saved(factory.defaults | dict(given)) | {"render_mode": None}
        for given in (json.loads(task.env_kwargs), factory.arguments)
    )
    # An object or a lambda does not show its arguments, so they may be the task's.
    alike = all(then.get(name, value) == value for name, value in now.items())
    alike &= json.loads(task.randomise) == factory.randomise
    return _is_of(task, factory) and alike and (cut is None or cut >= (task.horizon or cut))


def surely_is(task: PlayedTask, env_info: EnvInfo) -> bool:
    factory = env_info.factory
    named = not factory.own or (factory.constructor and factory.name not in UNNAMED)
    same = _short(factory.name) == _short(task.env) and env_info.host_config.horizon == task.horizon
    return bool(named) and same and may_be(task, env_info)


def task_in_words(env_info: EnvInfo, task: PlayedTask | None = None) -> str:
    """What is played, and what of the run's task is not."""
    factory, given = env_info.factory, json.loads(task.env_kwargs) if task else {}
    parts = [f"{name}={value!r}" for name, value in factory.kwargs.items()]
    parts += [f"{name} from {low:g} to {high:g}" for name, (low, high) in factory.randomise.items()]
    parts += [f"horizon {env_info.horizon:,}"] * env_info.truncates
    if dropped := [f"{k}={v!r}" for k, v in given.items() if k not in factory.kwargs]:
        parts.append(f"not given the run's {', '.join(dropped)}")
    return factory.name + f" ({', '.join(parts)})" * bool(parts)
