"""What was seen of a total before a test, which keeps the test from being too hopeful."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tailbound.risk.measures import Floats

UNLIKE = 0.001
RARE, FAR_OUT = 3, 2
"""A disaster comes at most that often in a group, and is that many times as far out as the rest."""


@dataclass(frozen=True)
class History:
    """The range of a signal over single steps, and of its total over recent episodes."""

    lowest_step: float = 0.0
    highest_step: float = 0.0
    lowest_total: float = math.inf
    highest_total: float = -math.inf

    @classmethod
    def of(cls, steps: Floats, totals: Floats) -> "History":
        return cls(
            float(np.min(steps, initial=0.0)),
            float(np.max(steps, initial=0.0)),
            float(np.min(totals, initial=math.inf)),
            float(np.max(totals, initial=-math.inf)),
        )

    def __or__(self, other: "History") -> "History":
        return History(
            min(self.lowest_step, other.lowest_step),
            max(self.highest_step, other.highest_step),
            min(self.lowest_total, other.lowest_total),
            max(self.highest_total, other.highest_total),
        )

    @property
    def step(self) -> float:
        """The largest size of the signal in one step; 1 if it was always zero."""
        return max(-self.lowest_step, self.highest_step) or 1.0

    def recent_worst(self, sign: int) -> float:
        return self.highest_total if sign > 0 else -self.lowest_total

    def never_negative(self, sign: int) -> bool:
        """Whether sign × signal has never been below zero."""
        return self.lowest_step >= 0 if sign > 0 else self.highest_step <= 0


def telling(groups: Sequence[Floats], own: Floats) -> Floats:
    """A policy's own totals, and those of other policies, a group each, that could be its own."""
    kept = [g[~(_habits(g, own) | _habits(-g, -own))] for g in groups]
    return np.concatenate([own, *kept])


def _habits(group: Floats, own: Floats) -> NDArray[np.bool]:
    """The high totals that are a habit of the group's policy, and plainly not of this one.

    Were the two alike, k of the group's g would all be above the own m with the chance
    C(g, k) / C(g + m, k) (Fisher's exact test). A total that stands far out even among those k is
    no habit but a rare disaster, which a verdict's sample could miss, and so it still counts.
    """
    excess = group - np.max(own, initial=-math.inf)
    above, size = np.sort(excess[excess > 0]), len(group)
    picks = np.arange(len(above))
    if len(above) <= RARE or np.prod((size - picks) / (size + len(own) - picks)) > UNLIKE:
        return np.zeros(size, bool)
    return (excess > 0) & (excess <= FAR_OUT * above[-RARE - 1])
