"""Rollouts to learn from in a vector env, around a compiled policy."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import jax
import numpy as np

from tailbound.envs.host.vec_env import VecEnv
from tailbound.envs.info import EnvInfo
from tailbound.hardware.devices import in_this_thread
from tailbound.policy.policy import Carry, Decision, Policy
from tailbound.risk.totals import RunningTotals, record, zero_totals
from tailbound.rollout.actor import resume
from tailbound.rollout.faults import NO_FAULT
from tailbound.rollout.seeds import noise_seed
from tailbound.rollout.segment import EpisodeStats, Segment, staggered_cuts

_decide = jax.jit(jax.vmap(resume, in_axes=(None, 0, 0, 0, 0, 0)))


class Collector:
    """It holds each slot's observation, totals and policy memory from one segment to the next.

    A slot that must wait for its next episode stays in the last state of its previous one. Each
    such row pays nothing, and counts as cut short, so the value of that state is learnt as 0.
    """

    def __init__(
        self,
        env_info: EnvInfo,
        policy: Policy,
        envs: VecEnv,
        seeds: Iterator[int],
        in_phase: int = 1,
    ) -> None:
        """Runs of `in_phase` neighbouring slots start their episodes at the same steps."""
        self._totals, self._envs, self._seeds = env_info.totals, envs, seeds
        count, names = envs.size, env_info.signals
        self._rng = np.random.default_rng([noise_seed(next(seeds)), 1])
        cuts = staggered_cuts(count, env_info.horizon)
        self._cuts = cuts[np.arange(count) // in_phase].astype(float)
        if envs.batched:  # it cannot reset one slot alone
            self._cuts[:] = np.inf
        self._waiting = np.zeros(count, bool)
        self._observations = np.zeros((count, env_info.observations.size), np.float32)
        self._so_far = zero_totals(np, env_info.totals, (count,))
        self._tracked = [names.index(signal) for signal in policy.signals]
        self._signals = np.zeros((count, policy.repeat, len(names)))
        self._carry = jax.tree.map(
            lambda x: np.zeros((count, *x.shape), x.dtype), jax.eval_shape(policy.start)
        )
        self._lowest, self._highest = np.zeros((2, len(names)))
        self._omitted = np.zeros(len(names), bool)
        self._reset(np.ones(count, bool))

    def collect(self, policy: Policy, steps: int) -> tuple[Segment, EpisodeStats]:
        policy, rows = in_this_thread(policy), []
        shape = steps, self._envs.size, policy.distribution.size
        noises = self._rng.standard_normal(shape, np.float32)
        for noise in noises:
            before, (decision, self._carry) = self._so_far, self._decide(policy, noise)
            rewards, whole = self._step(policy, decision)
            after = self._so_far.totals.copy()
            ended = whole | self._waiting | (self._so_far.steps >= self._cuts)
            drawn = decision.sample, decision.log_probability
            rows.append((decision.inputs, *before, *drawn, rewards, after, ended, whole))
            self._reset(ended)
            self._cuts[ended] = np.inf
        inputs, clock, totals, seen, *outcome = zip(*rows, strict=True)
        last = (self._decide(policy, noises[0])[0].inputs, *self._so_far)
        inputs, *before = (
            np.stack([*column, end])
            for column, end in zip((inputs, clock, totals, seen), last, strict=True)
        )
        arrays: list[Any] = [inputs, RunningTotals(*before), *map(np.stack, outcome)]
        segment, ranges = Segment(*arrays), (self._lowest, self._highest)
        return segment, EpisodeStats(segment.after, segment.whole, *ranges, self._omitted, NO_FAULT)

    def _reset(self, ended: np.ndarray) -> None:
        self._fresh, self._waiting = np.zeros_like(ended), ended.copy()
        if slots := list(self._envs.ready(np.flatnonzero(ended).tolist())):
            self._fresh[slots], self._waiting[slots] = True, False
            self._observations[slots] = self._envs.reset(slots, [*islice(self._seeds, len(slots))])
            for part in self._so_far:
                part[slots] = 0

    def _decide(self, policy: Policy, noise: np.ndarray) -> tuple[Decision, Carry]:
        """It changes nothing, so that it can also look ahead at the end of a segment."""
        signals = self._signals[..., self._tracked].astype(np.float32)
        decision, carry = _decide(
            policy, self._carry, signals, self._fresh, self._observations.copy(), noise
        )
        return Decision._make(map(np.asarray, decision)), carry

    def _step(self, policy: Policy, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        """Hold each slot's action for `repeat` steps. It gives the rewards, and the ends."""
        playing = np.flatnonzero(~self._waiting)
        actions = policy.actions.shaped(np.array(decision.action)[playing])
        self._signals[:], ended = np.nan, np.zeros_like(self._waiting)
        stepped = self._envs.step(playing.tolist(), actions, policy.repeat)
        self._observations[playing], self._signals[playing], ended[playing] = stepped
        for signals in self._signals.swapaxes(0, 1):
            self._so_far = record(np, self._totals, self._so_far, signals)
        self._so_far.steps[self._waiting] -= policy.repeat  # a replay must see no transition there
        reported = self._signals[~np.isnan(self._signals[..., 0])]  # each step has a reward
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(reported))
        self._highest = np.fmax(self._highest, np.fmax.reduce(reported))
        self._omitted = self._omitted | np.isnan(reported).any(axis=0)
        return np.nansum(self._signals[..., 0], axis=1), ended
