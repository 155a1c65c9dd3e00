"""Rollouts in Gymnasium environments, stepped from Python around a compiled policy."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tailbound.envs.host import HostEnv, checked_copy
from tailbound.envs.world import World
from tailbound.policy.policy import Carry, Decision, Policy
from tailbound.risk.totals import Ledger, open_ledger, record
from tailbound.rollout.seeds import Seeds, noise_seed
from tailbound.rollout.segment import Harvest, Played, Segment, staggered_cuts


class Batch:
    """Environments side by side, with each one's observation, totals and policy memory."""

    def __init__(self, world: World, policy: Policy, envs: Sequence[HostEnv]) -> None:
        self.world, self.envs, count = world, envs, len(envs)
        self.observations = np.zeros((count, world.observations.size), np.float32)
        self.ledger = open_ledger(np, world.totals, (count,))
        self._tracked = [world.signals.index(signal) for signal in policy.signals]
        self._signals = np.zeros((count, policy.repeat, len(world.signals)))
        self._fresh = np.ones(count, bool)
        self._carry = jax.tree.map(lambda x: jnp.zeros((count, *x.shape)), policy.start())
        self.lowest, self.highest = np.zeros((2, len(world.signals)))
        self.omitted = np.zeros(len(world.signals), bool)

    def reset(self, slot: int, seed: int | None = None) -> None:
        self.observations[slot] = self.world.observations.flatten(self.envs[slot].reset(seed))
        self._fresh[slot] = True
        for part in self.ledger:
            part[slot] = 0

    def decide(self, policy: Policy, noise: np.ndarray) -> tuple[Decision, Carry]:
        """Changes nothing, so that it can also look ahead at the end of a segment."""
        signals = self._signals[..., self._tracked].astype(np.float32)
        observations = checked_copy(self.envs, self.observations)
        decision, carry = _decide(policy, self._carry, signals, self._fresh, observations, noise)
        return Decision._make(map(np.asarray, decision)), carry

    def advance(
        self, policy: Policy, noise: np.ndarray, slots: Sequence[int]
    ) -> tuple[Decision, np.ndarray, np.ndarray]:
        """One decision in each of `slots`, held for `repeat` steps: also rewards and ends."""
        decision, self._carry = self.decide(policy, noise)
        actions = policy.actions.shaped(decision.action)
        self._fresh = np.zeros(len(self.envs), bool)
        self._signals.fill(np.nan)
        ended, taken = np.zeros(len(self.envs), bool), np.zeros(self._signals.shape[:2], bool)
        last = policy.repeat - 1
        for slot in slots:
            for held in range(last + 1):
                step = self.envs[slot].step(actions[slot].copy())
                self._signals[slot, held], taken[slot, held] = step.signals, True
                if step.ended or held == last:
                    self.observations[slot] = self.world.observations.flatten(step.observation)
                    ended[slot] = step.ended
                    break
        for signals in self._signals.swapaxes(0, 1):
            self.ledger = record(np, self.world.totals, self.ledger, signals)
        reported = self._signals[taken]
        self.lowest = np.fmin(self.lowest, np.fmin.reduce(reported))
        self.highest = np.fmax(self.highest, np.fmax.reduce(reported))
        self.omitted = self.omitted | np.isnan(reported).any(axis=0)
        return decision, np.nansum(self._signals[..., 0], axis=1), ended


class Collector:
    """Segments for learning. Episodes run on from one segment into the next."""

    def __init__(
        self, world: World, policy: Policy, envs: Sequence[HostEnv], seeds: Sequence[int]
    ) -> None:
        self._batch = Batch(world, policy, envs)
        self._rng = np.random.default_rng([noise_seed(seeds[0]), 1])
        self._cuts = staggered_cuts(len(envs), world.horizon).astype(float)
        for slot, seed in enumerate(seeds):
            self._batch.reset(slot, seed)

    def collect(self, policy: Policy, steps: int) -> tuple[Segment, Harvest]:
        batch, count, rows = self._batch, len(self._cuts), []
        noises = self._rng.standard_normal((steps, count, policy.distribution.size), np.float32)
        for noise in noises:
            before = batch.ledger
            decision, rewards, whole = batch.advance(policy, noise, range(count))
            after, ended = batch.ledger.totals.copy(), whole | (batch.ledger.steps >= self._cuts)
            rows.append(
                (
                    decision.inputs,
                    *before,
                    decision.sample,
                    decision.log_probability,
                    rewards,
                    after,
                    ended,
                    whole,
                )
            )
            for slot in np.flatnonzero(ended):
                batch.reset(int(slot))
            self._cuts[ended] = np.inf
        inputs, clock, totals, seen, *outcome = zip(*rows, strict=True)
        last = (batch.decide(policy, noises[0])[0].inputs, *batch.ledger)
        inputs, *before = (
            np.stack([*column, end])
            for column, end in zip((inputs, clock, totals, seen), last, strict=True)
        )
        arrays: list[Any] = [inputs, Ledger(*before), *map(np.stack, outcome)]
        segment = Segment(*arrays)
        return segment, Harvest(
            segment.after, segment.whole, batch.lowest, batch.highest, batch.omitted, True
        )


class Player:
    """Plays whole episodes. Each has its own seeds, so the number of slots changes nothing."""

    def __init__(self, world: World, envs: Sequence[HostEnv]) -> None:
        self.world, self.envs = world, envs

    def play(self, policy: Policy, episodes: int, seeds: Seeds) -> Played:
        batch, waiting = Batch(self.world, policy, self.envs), enumerate(seeds.resets(episodes))
        totals = np.zeros((episodes, len(self.world.totals)))
        noise = np.zeros((len(self.envs), policy.distribution.size), np.float32)
        playing: dict[int, tuple[int, np.random.Generator]] = {}

        def fill(slot: int) -> None:
            # Every episode that starts is played to its end, so short ones are not favoured.
            if following := next(waiting, None):
                batch.reset(slot, following[1])
                playing[slot] = following[0], np.random.default_rng(noise_seed(following[1]))

        for slot in range(len(self.envs)):
            fill(slot)
        draws = (policy.repeat, noise.shape[1])
        while playing:
            for slot, (_, rng) in playing.items():
                # `Episode` draws at every step, and uses the draw of the first of each repeat.
                noise[slot] = rng.standard_normal(draws, np.float32)[0]
            _, _, ended = batch.advance(policy, noise, list(playing))
            for slot in np.flatnonzero(ended).tolist():
                totals[playing.pop(slot)[0]] = batch.ledger.totals[slot]
                fill(slot)
        return Played(totals, batch.lowest, batch.highest)


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0, 0, 0, 0))
def _decide(
    policy: Policy, carry: Carry, signals: Array, fresh: Array, observation: Array, noise: Array
) -> tuple[Decision, Carry]:
    carry, _ = jax.lax.scan(lambda carry, step: (policy.track(carry, step), None), carry, signals)
    carry = jax.tree.map(partial(jnp.where, fresh), policy.start(), carry)
    return policy.decide(carry, observation, noise)
