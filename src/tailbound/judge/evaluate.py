"""A verdict on any policy, in any environment."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from tailbound.envs.host.env import HostEnv, Recipe
from tailbound.envs.host.fleet import open_fleet
from tailbound.envs.source import NOT_SAVED, Source, is_object, name_of, resolve
from tailbound.envs.world import World, examine
from tailbound.errors import InputError
from tailbound.judge.verdict import Verdict, judge
from tailbound.policy.episode import Interface
from tailbound.policy.origin import Origin
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint, totals_of
from tailbound.risk.totals import Total
from tailbound.rollout import compiled, host
from tailbound.rollout.agents import play_agent
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.rollout.segment import Played
from tailbound.text import Say

Player = compiled.Player | host.Player

HOST_SLOTS = 32


def evaluate(
    agent: Any,
    world: World,
    constraints: Sequence[Constraint],
    episodes: int,
    seed: int,
    workers: int | None,
    say: Say,
) -> Verdict:
    seeds = Seeds(seed, Purpose.EVALUATION)
    if isinstance(agent, Policy):
        with open_player(world, episodes, workers, say) as player:
            played = player.play(agent, episodes, seeds)
    else:
        played = play_agent(world, agent, episodes, seeds, say)
    return verdict_on(agent, world, constraints, played, seed)


def verdict_on(
    agent: Any, world: World, constraints: Sequence[Constraint], played: Played, seed: int
) -> Verdict:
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
    return examine_like(interface, source, totals, horizon)


def _trained_on(origin: Origin, source: Source) -> bool:
    return (origin.env, json.loads(origin.env_kwargs)) == (source.name, source.kwargs)


@contextmanager
def open_player(
    world: World, episodes: int, workers: int | None, say: Say, most_slots: int = HOST_SLOTS
) -> Iterator[Player]:
    if world.source.compiled:
        yield compiled.Player(world.source.compiled, world)
        return
    wanted = min(most_slots, episodes)
    if (slots := world.slots_to_judge(wanted)) < wanted:
        say(f"judging on one copy, as {world.source.name} {world.copies.kind.value}.")
    with open_fleet(world, slots, episodes * world.horizon, workers, say) as fleet:
        yield host.Player(world, fleet, say)


def examine_like(
    like: Interface | World, source: Source, totals: Sequence[Total], horizon: int | None
) -> World:
    """A world with the spaces of another, or of a policy, and the same bounds on actions."""
    with closing(HostEnv(Recipe(source.make, (), None))) as env:
        observations, action_space, name = env.observations, env.env.action_space, source.name
    fix = "A policy works only with the spaces that it was trained on."
    if like.observations != observations:
        raise InputError(
            f"The policy observes {like.observations.space}, but {name} gives "
            f"{observations.space}. {fix}"
        )
    if not like.actions.fit_within(action_space):
        raise InputError(f"The policy's actions do not fit {action_space}, of {name}. {fix}")
    return examine(source, totals, horizon, like.actions.bounds)
