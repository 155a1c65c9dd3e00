"""What was seen of a total before a test, which keeps the test from being too hopeful."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from tailbound.risk.measures import Floats

UNLIKE = 0.01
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
            float(steps.min(initial=0.0)),
            float(steps.max(initial=0.0)),
            float(totals.min(initial=math.inf)),
            float(totals.max(initial=-math.inf)),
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
    ends = zip(_habits(groups, own), _habits([-g for g in groups], -own), groups, strict=True)
    return np.concatenate([own, *(group[~(high | low)] for high, low, group in ends)])


def _habits(groups: Sequence[Floats], own: Floats) -> list[NDArray[np.bool]]:
    """In each group, the high totals that are a habit of other policies, and not of this one.

    A total far beyond all such habits is a rare disaster, which the verdict's own sample could
    miss, and so it still counts.
    """
    excesses = [group - np.max(own, initial=-math.inf) for group in groups]
    unlike = [_is_unlike(int((e > 0).sum()), len(e), len(own)) for e in excesses]
    usual = max((np.sort(e)[-RARE - 1] for e in compress(excesses, unlike)), default=0)
    return [u & (e > 0) & (e <= FAR_OUT * usual) for e, u in zip(excesses, unlike, strict=True)]


def _is_unlike(above: int, size: int, own: int) -> bool:
    """If one policy played both g and m episodes, the worst k are all among the g with the chance
    C(g, k) / C(g + m, k), which is Fisher's exact test.
    """
    return above > RARE and math.prod((size - i) / (size + own - i) for i in range(above)) < UNLIKE
