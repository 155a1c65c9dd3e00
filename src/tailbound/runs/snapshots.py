"""The late policies that a run keeps, as candidates to ship.

A policy and its multiplier chase each other, so the last policy is a random phase of that
swing. The average of the late ones cancels the swing, and the best one catches its good end.
"""

from typing import NamedTuple

import jax
import numpy as np

from tailbound.policy.policy import Policy

BEST_FROM, AVERAGE_FROM, EARLIER_AT = 0.6, 0.85, 0.92


class Snapshots(NamedTuple):
    """Each is the latest policy until its own time comes."""

    average: Policy
    averaged: np.ndarray
    best: Policy
    best_rank: np.ndarray
    """How far its training episodes' risk was past the aims, and then minus their merit."""
    earlier: Policy

    @classmethod
    def init(cls, policy: Policy) -> "Snapshots":
        return cls(policy, np.array(0), policy, np.full(2, np.inf), policy)

    def updated(self, policy: Policy, excess: float, merit: float, progress: float) -> "Snapshots":
        averaged = int(self.averaged) + 1 if progress >= AVERAGE_FROM else 0
        rank = (max(excess, 0), -merit) if progress >= BEST_FROM else (np.inf, np.inf)
        better = rank <= tuple(self.best_rank)
        return Snapshots(
            average=_blend(self.average, policy, 1 / averaged) if averaged > 1 else policy,
            averaged=np.array(averaged),
            best=policy if better else self.best,
            best_rank=np.array(rank) if better else self.best_rank,
            earlier=policy if progress <= EARLIER_AT else self.earlier,
        )

    def with_last(self, last: Policy) -> list[Policy]:
        """The most promising first."""
        return [last, self.average, self.best, self.earlier]


@jax.jit
def _blend(old: Policy, new: Policy, share: float) -> Policy:
    return jax.tree.map(lambda a, b: a + share * (b - a), old, new)
