"""What was seen of a total before a test, which keeps the test from being too hopeful."""

import math
from dataclasses import dataclass

import numpy as np

from tailbound.risk.measures import Floats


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
