"""The task of a later verdict: the run's own, however it is spelt, but for what is given."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from tailbound.envs.host.env import HostEnv
from tailbound.envs.source import NOT_SAVED, Source, as_saved, is_object, name_of, resolve
from tailbound.envs.world import World, examine
from tailbound.errors import InputError
from tailbound.policy.episode import Interface
from tailbound.policy.origin import Origin, Task
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint, totals_of
from tailbound.risk.totals import Total

UNNAMED = ("<lambda>", "partial")


def origin_of(agent: Any) -> Origin:
    origin = getattr(agent, "origin", None)
    return origin if isinstance(origin, Origin) else Origin()


def task_named(origin: Origin, env: Any) -> Task:
    """That of training, unless `env` can only be the held-out one."""
    held_out, name = origin.held_out, env is not None and _short(name_of(env))
    return (
        held_out
        if held_out and _short(held_out.env) == name != _short(origin.task.env)
        else origin.task
    )


def source_for(task: Task, env: Any, kwargs: Mapping[str, Any] | None) -> Source:
    """The environment named, or else the task's. If it is the task's, so are its arguments."""
    if env is None:
        # A name from a file is trusted only if using it imports nothing that the file chose.
        if task.own_env or ":" in task.env or not task.env:
            trained = f" The policy was trained on {task.env}." if task.env else ""
            raise InputError(f"Name the environment to evaluate on: --env ENV, or env=.{trained}")
        env = task.env
    if not isinstance(kwargs, Mapping | None) or is_object(env):
        return resolve(env, kwargs)
    given = dict(kwargs or {})
    kept = {name: value for name, value in json.loads(task.env_kwargs).items() if name not in given}
    if kept and (name_of(env) != task.env or task.env in UNNAMED):
        with suppress(Exception):  # it may not be possible to make it without the run's arguments
            plain = resolve(env, given)
            if not (kept := {k: v for k, v in kept.items() if _inherits(plain, task, k)}):
                return plain
    if lost := [name for name, value in kept.items() if NOT_SAVED in json.dumps(value)]:
        raise InputError(
            f"Some of the run's env_kwargs could not be saved: {', '.join(lost)}. Give them again."
        )
    return resolve(env, kept | given)


def _inherits(source: Source, task: Task, argument: str) -> bool:
    """An id such as Road-Hard-v0 stands for the arguments that it was registered with."""
    renamed = source.name in UNNAMED or _short(source.name) != _short(task.env)
    chosen = renamed and argument in source.preset_arguments
    return _is_of(task, source) and source.takes(argument) and not chosen


def _is_of(task: Task, source: Source) -> bool:
    """Whether the two are one environment, but perhaps for their arguments."""
    return source.core == task.core if task.core else _short(source.name) == _short(task.env)


def _short(name: str) -> str:
    """Without its file or module; a built-in task's Gymnasium id is that task."""
    return re.sub(r"^tailbound/(.*)-v0$", r"\1", name.rpartition(":")[2])


def world_for(
    agent: Any, task: Task, source: Source, constraints: Sequence[Constraint], horizon: int | None
) -> World:
    interface, limited = getattr(agent, "interface", None), [c.total for c in constraints]
    followed = agent.memory.totals if isinstance(agent, Policy) else ()
    totals = tuple(dict.fromkeys([*totals_of(constraints), *followed]))
    horizon = horizon or _horizon_for(task, source)
    # The agent may earn a reading in every episode, though the trial's random actions do not.
    tried = [total for total in limited if not total.needs_a_reading]
    if isinstance(interface, Interface):
        world = examine_like(interface, source, totals, horizon, tried)
    else:
        world = examine(source, totals, horizon, limited=tried)
    return limiting(world, limited)


def limiting(world: World, limited: Sequence[Total]) -> World:
    return replace(world, recipe=world.recipe._replace(limited=tuple(limited)))


def _horizon_for(task: Task, source: Source) -> int | None:
    """The task's, unless that was only declared and this source declares its own."""
    then = json.loads(task.env_kwargs).get("max_episode_steps")
    if not _is_of(task, source) or source.kwargs.get("max_episode_steps", then) != then:
        return None
    return task.horizon if task.horizon != task.declared_horizon or not source.horizon else None


def examine_like(
    like: Interface | World,
    source: Source,
    totals: Sequence[Total],
    horizon: int | None,
    limited: Sequence[Total] = (),
) -> World:
    """A world with the spaces of another, or of a policy, and the same bounds on actions."""
    with closing(HostEnv(source.recipe)) as env:
        observations, action_space, name = env.observations, env.env.action_space, source.name
    fix = "A policy works only with the spaces that it was trained on."
    if like.observations != observations:
        raise InputError(
            f"The policy observes {like.observations.space}, but {name} gives "
            f"{observations.space}. {fix}"
        )
    if not like.actions.fit_within(action_space):
        raise InputError(f"The policy's actions do not fit {action_space}, of {name}. {fix}")
    return examine(source, totals, horizon, like.actions.bounds, limited)


def may_be(task: Task, world: World) -> bool:
    """Whether an episode of the task could be one of this world, or the start of one."""
    source, cut = world.source, world.recipe.horizon
    then, now = (
        as_saved(source.defaults | dict(given)) | {"render_mode": None}
        for given in (json.loads(task.env_kwargs), source.arguments)
    )
    # An object or a lambda does not show its arguments, so they may be the task's.
    alike = all(then.get(name, value) == value for name, value in now.items())
    return _is_of(task, source) and alike and (cut is None or cut >= (task.horizon or cut))


def surely_is(task: Task, world: World) -> bool:
    source = world.source
    named = not source.own or (source.constructor and source.name not in UNNAMED)
    same = _short(source.name) == _short(task.env) and world.recipe.horizon == task.horizon
    return bool(named) and same and may_be(task, world)


def task_in_words(world: World, task: Task | None = None) -> str:
    """What is played, and what of the run's task is not."""
    source, given = world.source, json.loads(task.env_kwargs) if task else {}
    parts = [f"{name}={value!r}" for name, value in source.kwargs.items()]
    parts += [f"horizon {world.horizon:,}"] * world.truncates
    if dropped := [f"{k}={v!r}" for k, v in given.items() if k not in source.kwargs]:
        parts.append(f"not given the run's {', '.join(dropped)}")
    return source.name + f" ({', '.join(parts)})" * bool(parts)
