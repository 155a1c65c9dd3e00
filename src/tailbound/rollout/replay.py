"""Chosen episodes of a verdict, played again with all that happened in them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.group import Group
from tailbound.envs.world import World
from tailbound.policy.policy import Policy
from tailbound.risk.totals import open_ledger, record
from tailbound.rollout import compiled
from tailbound.rollout.actor import Actor
from tailbound.rollout.seeds import Seeds, as_numbers

FRAMES = 6
MOST_NUMBERS = 2**28
"""Of states held at once."""


class Replay(NamedTuple):
    inputs: Float[np.ndarray, "decisions inputs"]
    """The policy's, not yet normalised."""
    so_far: Float[np.ndarray, "steps+1 totals"]
    states: Any = None
    """Of a compiled environment that can draw: the start, and then one for each step."""
    frames: Sequence[tuple[int, np.ndarray]] = ()
    """A few evenly spaced steps with their pictures, if the environment was made to render."""


def replay(
    world: World,
    policy: Policy,
    seeds: Seeds,
    indices: Sequence[int],
    slots: int = 1,
    scrambled: bool = True,
) -> list[Replay]:
    """Give a compiled verdict's `slots`: another batch would round otherwise, and drift off."""
    if env := world.source.compiled:
        return list(_compiled(env, world, policy, seeds, indices, slots))
    resets = seeds.resets if scrambled else seeds.numbers
    with closing(Group(world.recipe)) as group:
        return [_on_host(world, group, policy, next(resets(index))) for index in indices]


def _compiled(
    env: CompiledEnv, world: World, policy: Policy, seeds: Seeds, indices: Sequence[int], slots: int
) -> Iterator[Replay]:
    def go_on(policy: Policy, slot: compiled.Slot, key: PRNGKeyArray) -> Any:
        def decision(slot: compiled.Slot, draws: compiled.Draws) -> tuple[compiled.Slot, Any]:
            moved, decided, signals, states = compiled.advance(env, world, policy, slot, draws)
            return moved, (decided.inputs[None], signals, states if hasattr(env, "draw") else None)

        draws, key = compiled.next_draws(world, policy, key)
        slot, seen = jax.lax.scan(decision, slot, draws)
        return slot, key, jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), seen)

    def wanted(tree: Any) -> Any:
        return jax.tree.map(lambda part: np.array(as_numbers(part)[: len(indices)]), tree)

    begin = jax.jit(jax.vmap(partial(compiled.begin, env, world), (None, None, 0)))
    all_go_on = jax.jit(jax.vmap(go_on, (None, 0, 0)))
    state = jax.tree.leaves(jax.eval_shape(env.reset, seeds.key()))
    kept = sum(part.size for part in state) * policy.repeat * compiled.JUDGING_DECISIONS
    batch = np.resize(indices, max(len(indices), min(slots, MOST_NUMBERS // max(kept, 1))))
    slot, keys = begin(policy, seeds.key(), batch)
    starts, chunks = jax.tree.map(lambda part: part[:, None], wanted(slot.state)), []
    while not np.asarray(slot.ended).all():
        slot, keys, seen = all_go_on(policy, slot, keys)
        chunks.append(wanted(seen))
    inputs, signals, states = jax.tree.map(_joined, *chunks)
    states = None if states is None else jax.tree.map(_joined, starts, states)
    for row, steps in enumerate(wanted(slot.ledger.steps).astype(int)):
        yield Replay(
            inputs[row, : -(-steps // policy.repeat)],
            _so_far(world, signals[row, :steps]),
            jax.tree.map(lambda part, row=row, steps=steps: part[row, : steps + 1], states),
        )


def _joined(*parts: Any) -> np.ndarray:
    return np.concatenate(parts, axis=1)


def _on_host(world: World, group: Group, policy: Policy, seed: int) -> Replay:
    actor, ended, inputs, held = Actor(policy, world.signals, 1), [False], [], []
    actor.begin(0, seed, group.reset([0], [seed])[0][0])
    film = _Film(group.env(0))
    while not ended[0]:
        film.shoot(last=False)
        observations, signals, ended = group.step([0], actor.act([0]), policy.repeat)
        inputs.append(actor.inputs(0))
        actor.observe([0], observations, signals)
        held.append(signals[0])
    film.shoot(last=True)
    signals = np.concatenate(held)[: group.env(0).steps]
    return Replay(np.array(inputs), _so_far(world, signals), frames=film.frames())


class _Film:
    """The length is not known beforehand, so the gap between pictures doubles as it goes."""

    def __init__(self, env: HostEnv) -> None:
        self._env, self._gap, self._pictures = env, 1, dict[int, np.ndarray]()

    def shoot(self, last: bool) -> None:
        env = self._env
        if getattr(env.env, "render_mode", None) != "rgb_array":
            return
        if len(self._pictures) > 8 * FRAMES:
            self._gap *= 2
            self._pictures = {k: v for k, v in self._pictures.items() if k % self._gap == 0}
        if last or env.steps % self._gap == 0:
            self._pictures[env.steps] = np.array(env.render())

    def frames(self) -> list[tuple[int, np.ndarray]]:
        pictures = list(self._pictures.items())
        places = np.linspace(0, len(pictures) - 1, min(FRAMES, len(pictures)))
        return [pictures[round(place)] for place in places]


def _so_far(world: World, signals: np.ndarray) -> np.ndarray:
    ledgers = [open_ledger(np, world.totals)]
    for step in signals.astype(float):
        ledgers.append(record(np, world.totals, ledgers[-1], step))
    return np.array([ledger.totals for ledger in ledgers])
