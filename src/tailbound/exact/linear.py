"""Constraints as linear limits on a policy's summary. X is the loss, and d the limit.

| Measure | Holds when |
|---|---|
| mean, prob, quantile, max | one mean is within a bound |
| worst share q | η + E(X − η)⁺/q ≤ d for *some* η (Rockafellar and Uryasev, 2000) |
| best share q | η − E(η − X)⁺/q ≤ d for *every* η |

In both, the η that decides is a quantile of X, so only values that X can take need be tried.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tailbound.errors import InputError
from tailbound.exact.graph import Graph
from tailbound.exact.programme import TOLERANCE, Rows
from tailbound.risk.constraint import Constraint, Objective
from tailbound.risk.measures import (
    BestCVaR,
    Cpw,
    CVaR,
    Mean,
    Quantile,
    Wang,
    Worst,
    rank_weights,
)
from tailbound.risk.totals import Total


def require_linear(constraints: Sequence[Constraint]) -> None:
    for constraint in constraints:
        if isinstance(constraint.measure, Wang | Cpw):
            raise InputError(
                f"{constraint.quantity} has no linear form, so it cannot be solved exactly. "
                "Use mean, cvar, quantile, prob, max or min, or use train."
            )


def totals_to_follow(constraints: Sequence[Constraint]) -> tuple[Total, ...]:
    return tuple(dict.fromkeys(c.total for c in constraints if not _adds_by_step(c)))


@dataclass(frozen=True)
class Linear:
    graph: Graph
    signals: tuple[str, ...]
    followed: tuple[Total, ...]

    def losses(self, constraint: Constraint) -> np.ndarray:
        """The loss at each way in which an episode can end."""
        return constraint.losses(self.graph.endings[:, self.followed.index(constraint.total)])

    def cases(self, constraint: Constraint, beyond: bool = False) -> list[Rows]:
        """The constraint holds if all the rows of any one case do.

        With `beyond`, cases that cannot hold are kept, to measure how far off they are.
        """
        limit, endings = constraint.allowed, len(self.graph.endings)
        if _adds_by_step(constraint):
            sums = constraint.sign * (np.array(self.signals) == constraint.total.signal)
            return [np.append(sums, np.full(endings, -limit))[None]]
        losses = self.losses(constraint)
        etas = np.unique(losses)[:, None]
        match constraint.measure:
            case CVaR(share):
                etas = etas[beyond | (etas[:, 0] <= limit)][::-1]
                cases = (etas - limit + np.maximum(losses - etas, 0) / share)[:, None]
            case BestCVaR(share):
                cases = (etas - limit - np.maximum(etas - losses, 0) / share)[None]
            case Worst():
                cases = 1.0 * (losses > limit)[None, None]
            case _:
                cases = (constraint.scores(losses) - limit)[None, None]
        return list(np.pad(cases, ((0, 0), (0, 0), (self.graph.signals, 0))))

    def value(self, constraint: Constraint, summary: np.ndarray) -> float:
        """The left-hand side, in the units of its limit."""
        if _adds_by_step(constraint):
            return float(summary[self.signals.index(constraint.total.signal)])
        losses, chances = self.losses(constraint), summary[self.graph.signals :]
        order = np.argsort(losses)
        losses, chances = losses[order], chances[order]
        if isinstance(constraint.measure, Quantile):
            above = 1 - np.cumsum(chances)
            risk = losses[np.argmax(above <= constraint.allowed + 10 * TOLERANCE)]
            return float(constraint.sign * risk) + 0.0
        risk = float(rank_weights(constraint.distortion, chances) @ constraint.scores(losses))
        if isinstance(constraint, Objective):
            return constraint.as_shown(risk)
        return risk if constraint.counts_episodes else constraint.sign * risk + 0.0


def _adds_by_step(constraint: Constraint) -> bool:
    """The mean of a sum is the sum of its steps' means, so its total need not be followed."""
    return isinstance(constraint.measure, Mean) and constraint.total.kind == "sum"
