"""Rollouts to learn from in Gymnasium environments, around a compiled policy."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import jax
import numpy as np

from tailbound.envs.host.process_vec_env import ProcessVecEnv
from tailbound.envs.info import EnvInfo
from tailbound.hardware.devices import in_this_thread
from tailbound.policy.policy import Carry, Decision, Policy
from tailbound.risk.totals import RunningTotals, record, zero_totals
from tailbound.rollout.actor import resume
from tailbound.rollout.faults import NO_FAULT
from tailbound.rollout.seeds import noise_seed
from tailbound.rollout.segment import EpisodeStats, Segment, staggered_cuts


class Batch:
    """The first `count` slots of a fleet, with each one's observation, totals and policy memory."""

    def __init__(
        self, env_info: EnvInfo, policy: Policy, vec_env: ProcessVecEnv, count: int
    ) -> None:
        self.env_info, self._vec_env = env_info, vec_env
        self.observations = np.zeros((count, env_info.observations.size), np.float32)
        self.so_far = zero_totals(np, env_info.totals, (count,))
        self._tracked = [env_info.signals.index(signal) for signal in policy.signals]
        self.signals = np.zeros((count, policy.repeat, len(env_info.signals)))
        self._fresh = np.ones(count, bool)
        self._carry = jax.tree.map(
            lambda x: np.zeros((count, *x.shape), x.dtype), jax.eval_shape(policy.start)
        )
        self.lowest, self.highest = np.zeros((2, len(env_info.signals)))
        self.omitted = np.zeros(len(env_info.signals), bool)

    def reset(self, slots: list[int], seeds: Sequence[int]) -> None:
        if slots:
            self.observations[slots] = self._vec_env.reset(slots, seeds)
            self._fresh[slots] = True
            for part in self.so_far:
                part[slots] = 0

    def decide(self, policy: Policy, noise: np.ndarray) -> tuple[Decision, Carry]:
        """Changes nothing, so that it can also look ahead at the end of a segment."""
        signals = self.signals[..., self._tracked].astype(np.float32)
        decision, carry = _decide(
            policy, self._carry, signals, self._fresh, self.observations.copy(), noise
        )
        return Decision._make(map(np.asarray, decision)), carry

    def advance(
        self, policy: Policy, noise: np.ndarray, slots: list[int]
    ) -> tuple[Decision, np.ndarray, np.ndarray]:
        """One decision in each of `slots`, held for `repeat` steps: also rewards and ends."""
        decision, self._carry = self.decide(policy, noise)
        stepped = self._vec_env.step(
            slots, policy.actions.shaped(decision.action[slots]), policy.repeat
        )
        self._fresh, ended = np.zeros((2, len(self._fresh)), bool)
        self.signals.fill(np.nan)
        self.observations[slots], self.signals[slots], ended[slots] = stepped
        for signals in self.signals.swapaxes(0, 1):
            self.so_far = record(np, self.env_info.totals, self.so_far, signals)
        reported = stepped.signals[~np.isnan(stepped.signals[..., 0])]  # each step has a reward
        self.lowest = np.fmin(self.lowest, np.fmin.reduce(reported))
        self.highest = np.fmax(self.highest, np.fmax.reduce(reported))
        self.omitted = self.omitted | np.isnan(reported).any(axis=0)
        return decision, np.nansum(self.signals[..., 0], axis=1), ended


class Collector:
    """Segments for learning. Episodes run on from one segment into the next."""

    def __init__(
        self, env_info: EnvInfo, policy: Policy, vec_env: ProcessVecEnv, seeds: Iterator[int]
    ) -> None:
        self._batch, self._seeds = Batch(env_info, policy, vec_env, vec_env.size), seeds
        self._rng = np.random.default_rng([noise_seed(next(seeds)), 1])
        self._cuts = staggered_cuts(vec_env.size, env_info.horizon).astype(float)
        self._slots = list(range(vec_env.size))
        self._reset(self._slots)

    def collect(self, policy: Policy, steps: int) -> tuple[Segment, EpisodeStats]:
        policy, batch, count, rows = in_this_thread(policy), self._batch, len(self._cuts), []
        noises = self._rng.standard_normal((steps, count, policy.distribution.size), np.float32)
        for noise in noises:
            before = batch.so_far
            decision, rewards, whole = batch.advance(policy, noise, self._slots)
            after, ended = batch.so_far.totals.copy(), whole | (batch.so_far.steps >= self._cuts)
            drawn = decision.sample, decision.log_probability
            rows.append((decision.inputs, *before, *drawn, rewards, after, ended, whole))
            self._reset(np.flatnonzero(ended).tolist())
            self._cuts[ended] = np.inf
        inputs, clock, totals, seen, *outcome = zip(*rows, strict=True)
        last = (batch.decide(policy, noises[0])[0].inputs, *batch.so_far)
        inputs, *before = (
            np.stack([*column, end])
            for column, end in zip((inputs, clock, totals, seen), last, strict=True)
        )
        arrays: list[Any] = [inputs, RunningTotals(*before), *map(np.stack, outcome)]
        segment = Segment(*arrays)
        return segment, EpisodeStats(
            segment.after, segment.whole, batch.lowest, batch.highest, batch.omitted, NO_FAULT
        )

    def _reset(self, slots: list[int]) -> None:
        self._batch.reset(slots, list(islice(self._seeds, len(slots))))


_decide = jax.jit(jax.vmap(resume, in_axes=(None, 0, 0, 0, 0, 0)))
