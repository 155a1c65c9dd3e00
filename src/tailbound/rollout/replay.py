"""Chosen episodes of a verdict, played again with all that happened in them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.host import HostEnv
from tailbound.envs.world import World
from tailbound.policy.policy import Policy
from tailbound.risk.totals import open_ledger, record
from tailbound.rollout import compiled
from tailbound.rollout.seeds import Seeds, noise_seed

FRAMES = 6


class Replay(NamedTuple):
    inputs: Float[np.ndarray, "decisions inputs"]
    """The policy's, not yet normalised."""
    so_far: Float[np.ndarray, "steps+1 totals"]
    states: Any = None
    """Of a compiled environment that can draw: the start, and then one for each step."""
    frames: Sequence[tuple[int, np.ndarray]] = ()
    """A few evenly spaced steps with their pictures, if the environment was made to render."""


def replay(world: World, policy: Policy, seeds: Seeds, indices: Sequence[int]) -> list[Replay]:
    if env := world.source.compiled:
        return list(_compiled(env, world, policy, seeds, indices))
    with closing(world.host_env()) as host:
        return [_on_host(host, world, policy, next(seeds.resets(index))) for index in indices]


def _compiled(
    env: CompiledEnv, world: World, policy: Policy, seeds: Seeds, indices: Sequence[int]
) -> Iterator[Replay]:
    def decision(slot: compiled.Slot, draws: compiled.Draws) -> tuple[compiled.Slot, Any]:
        moved, decided, signals, states = compiled.advance(env, world, policy, slot, draws)
        return moved, (decided.inputs[None], signals, states if hasattr(env, "draw") else None)

    @jax.jit
    @jax.vmap
    def go_on(slot: compiled.Slot, key: PRNGKeyArray) -> Any:
        draws, key = compiled.next_draws(world, policy, key)
        slot, seen = jax.lax.scan(decision, slot, draws)
        return slot, key, jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), seen)

    begin = jax.jit(jax.vmap(partial(compiled.begin, env, world, policy, seeds.key())))
    slot, keys = begin(np.array(indices))
    starts, chunks = jax.tree.map(lambda part: np.asarray(part)[:, None], slot.state), []
    while not np.asarray(slot.ended).all():
        slot, keys, seen = go_on(slot, keys)
        chunks.append(seen)
    inputs, signals, states = jax.tree.map(_joined, *chunks)
    states = None if states is None else jax.tree.map(_joined, starts, states)
    for row, steps in enumerate(np.asarray(slot.ledger.steps, int)):
        yield Replay(
            inputs[row, : -(-steps // policy.repeat)],
            _so_far(world, signals[row, :steps]),
            jax.tree.map(lambda part, row=row, steps=steps: part[row, : steps + 1], states),
        )


def _joined(*parts: Any) -> np.ndarray:
    return np.concatenate(parts, axis=1)


def _on_host(env: HostEnv, world: World, policy: Policy, seed: int) -> Replay:
    """With the draws of `host.Player`."""
    rng, film = np.random.default_rng(noise_seed(seed)), _Film(env)
    tracked = [world.signals.index(signal) for signal in policy.signals]
    observation, carry, ended, inputs, signals = env.reset(seed), policy.start(), False, [], []
    film.shoot(last=False)
    while not ended:
        noise = rng.standard_normal((policy.repeat, policy.distribution.size), np.float32)[0]
        flat = env.require_finite(world.observations.flatten(observation))
        decision, carry = _decide(policy, carry, flat, noise)
        inputs.append(np.asarray(decision.inputs))
        for _ in range(policy.repeat):
            step = env.step(policy.actions.shaped(decision.action)[()])
            carry = _track(policy, carry, np.array(step.signals, np.float32)[tracked])
            observation, ended = step.observation, step.ended
            signals.append(step.signals)
            film.shoot(ended)
            if ended:
                break
    return Replay(np.array(inputs), _so_far(world, np.array(signals)), frames=film.frames())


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
            self._pictures[env.steps] = np.array(env.env.render())

    def frames(self) -> list[tuple[int, np.ndarray]]:
        pictures = list(self._pictures.items())
        places = np.linspace(0, len(pictures) - 1, min(FRAMES, len(pictures)))
        return [pictures[round(place)] for place in places]


def _so_far(world: World, signals: np.ndarray) -> np.ndarray:
    ledgers = [open_ledger(np, world.totals)]
    for step in signals.astype(float):
        ledgers.append(record(np, world.totals, ledgers[-1], step))
    return np.array([ledger.totals for ledger in ledgers])


_decide, _track = jax.jit(Policy.decide), jax.jit(Policy.track)
