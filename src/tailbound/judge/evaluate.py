"""A verdict on any policy, in any environment."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from tailbound.envs.host import HostEnv
from tailbound.envs.observations import Observations
from tailbound.envs.source import NOT_SAVED, Source, is_object, name_of, resolve
from tailbound.envs.world import World, examine
from tailbound.errors import InputError
from tailbound.judge.verdict import Verdict, judge
from tailbound.policy.episode import Interface
from tailbound.policy.origin import Origin
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint, totals_of
from tailbound.rollout import compiled, host
from tailbound.rollout.agents import play_agent
from tailbound.rollout.seeds import Purpose, Seeds

HOST_SLOTS = 16


def evaluate(
    agent: Any, world: World, constraints: Sequence[Constraint], episodes: int, seed: int
) -> Verdict:
    seeds = Seeds(seed, Purpose.EVALUATION)
    if isinstance(agent, Policy):
        with host_envs(world, min(HOST_SLOTS, episodes)) as envs:
            played = player_for(world, envs).play(agent, episodes, seeds)
    else:
        played = play_agent(world, agent, episodes, seeds)
    # An environment has many names, so the history is used whichever is given: on a really
    # different one it can only make the verdict more cautious.
    known = dict(origin_of(agent).histories)
    histories = {total: known[total.name] for total in world.totals if total.name in known}
    return judge(constraints, world.totals, played, histories, seed)


def origin_of(agent: Any) -> Origin:
    origin = getattr(agent, "origin", None)
    return origin if isinstance(origin, Origin) else Origin()


def source_for(origin: Origin, env: Any, kwargs: Mapping[str, Any] | None) -> Source:
    """The environment named, or else that of training, whose arguments are the default."""
    if env is None:
        # A name from a file is trusted only if using it imports nothing that the file chose.
        if origin.own_env or ":" in origin.env or not origin.env:
            trained = f" The policy was trained on {origin.env}." if origin.env else ""
            raise InputError(f"Name the environment to evaluate on: --env ENV, or env=.{trained}")
        env = origin.env
    if kwargs is None and name_of(env) == origin.env and not is_object(env):
        kwargs = json.loads(origin.env_kwargs)
        if NOT_SAVED in origin.env_kwargs:
            raise InputError(
                f"Some of the run's env_kwargs could not be saved: {kwargs}. Give them again."
            )
    return resolve(env, kwargs)


def world_for(
    agent: Any, source: Source, constraints: Sequence[Constraint], horizon: int | None
) -> World:
    origin, interface = origin_of(agent), getattr(agent, "interface", None)
    followed = agent.memory.totals if isinstance(agent, Policy) else ()
    totals = tuple(dict.fromkeys([*totals_of(constraints), *followed]))
    horizon = horizon or (origin.horizon if _trained_on(origin, source) else None)
    if not isinstance(interface, Interface):
        return examine(source, totals, horizon)
    with closing(source.make()) as env:
        _require_same_spaces(interface, env, source.name)
    actions = interface.actions
    bounds = np.reshape(actions.low, actions.shape), np.reshape(actions.high, actions.shape)
    return examine(source, totals, horizon, None if actions.categorical else bounds)


def _trained_on(origin: Origin, source: Source) -> bool:
    return (origin.env, json.loads(origin.env_kwargs)) == (source.name, source.kwargs)


@contextmanager
def host_envs(world: World, slots: int) -> Iterator[list[HostEnv]]:
    """Open environments, which are closed on leaving; none for a compiled world."""
    with ExitStack() as stack:
        count = 0 if world.source.compiled else slots
        yield [stack.enter_context(closing(world.host_env())) for _ in range(count)]


def player_for(world: World, envs: Sequence[HostEnv]) -> compiled.Player | host.Player:
    env = world.source.compiled
    return compiled.Player(env, world) if env else host.Player(world, envs)


def _require_same_spaces(interface: Interface, env: Any, name: str) -> None:
    fix = "Evaluate it on an environment with the spaces that it was trained on."
    if interface.observations != Observations.of(env.observation_space):
        raise InputError(
            f"The policy observes {interface.observations.space}, but {name} gives "
            f"{env.observation_space}. {fix}"
        )
    if not interface.actions.fit_within(env.action_space):
        raise InputError(f"The policy's actions do not fit {env.action_space}. {fix}")
