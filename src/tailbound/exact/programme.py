"""The best mixture of policies under linear limits, by column generation (Dantzig and Wolfe, 1960).

This is the linear programme over the occupancy of (step, state, totals, action), solved without
writing it down. Its vertices are deterministic policies. A small programme mixes those found so
far; its dual prices weigh the limits; and backward induction finds the best policy at those
prices. When that is no better than the mixture, the mixture is optimal.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import linprog

from tailbound.exact.graph import Choices, Graph

TOLERANCE = 1e-9
HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}

Rows = Float[np.ndarray, "rows summary"]
"""Each row asks that row @ summary ≤ 0."""


class Column(NamedTuple):
    """A deterministic policy, held as the question to `Graph.best` that gives it again."""

    summary: Float[np.ndarray, " summary"]
    weights: Float[np.ndarray, " summary"]
    forbidden: Bool[np.ndarray, " endings"]


class Mixture(NamedTuple):
    shares: Float[np.ndarray, " columns"]
    columns: list[Column]

    @property
    def summary(self) -> np.ndarray:
        return self.shares @ np.array([column.summary for column in self.columns])


class Programme:
    """Each question starts from the policies that answered the one before."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._known = graph, list[Column]()

    def least_excess(self, rows: Rows) -> float:
        """The least that the largest row @ summary can be."""
        scale = np.abs(rows).max() or 1.0
        nothing = np.zeros(len(self.graph.endings), bool)
        return -scale * self._generate(None, rows / scale, nothing)[0]

    def best(self, rows: Rows, to_beat: float = -np.inf, gain: Any = None) -> Mixture | None:
        """The highest gain @ summary within the rows, unless there is none above `to_beat`.

        By default that is the mean return.
        """
        sums, endings = np.hsplit(rows, [self.graph.signals])
        never = ~sums.any(axis=1) & (endings >= 0).all(axis=1)
        forbidden, rows = endings[never].sum(axis=0) > 0, rows[~never]
        rows = rows / np.abs(rows).max(axis=1, keepdims=True, initial=0)
        slack = self._generate(None, rows, forbidden, -TOLERANCE)[0] if len(rows) else 0.0
        if slack < -TOLERANCE:
            return None
        rows[:, self.graph.signals :] += min(slack, 0)  # as the chances of the endings sum to 1
        gain = np.eye(1, rows.shape[1])[0] if gain is None else gain
        by_step, at_the_end = np.split(gain, [self.graph.signals])
        scale = np.abs(np.append(self.graph.gains @ by_step, at_the_end)).max() or 1.0
        value, mixture = self._generate(gain / scale, rows, forbidden, to_beat / scale)
        return mixture if value > to_beat / scale else None

    def choices(self, column: Column) -> Choices:
        choices = self.graph.best(column.weights, column.forbidden)
        assert choices is not None
        return choices

    def _generate(
        self, objective: Any, rows: Rows, forbidden: np.ndarray, to_beat: float = -np.inf
    ) -> tuple[float, Mixture | None]:
        """Maximise objective @ summary, or without one, the least slack of any row."""
        signals, gain = self.graph.signals, 0 if objective is None else objective
        columns = [c for c in self._known if not c.summary[signals:][forbidden].any()]
        value, shares, prices = -np.inf, np.zeros(0), np.full(len(rows), 1 / max(len(rows), 1))
        while True:
            if columns:
                value, shares, prices = _mix(objective, rows, columns)
            weights = gain - prices @ rows
            if (choices := self.graph.best(weights, forbidden)) is None:
                return -np.inf, None
            summary = self.graph.follow(choices)[0]
            ceiling = weights @ summary  # by weak duality, no mixture does better
            repeated = any(np.array_equal(summary, column.summary) for column in columns)
            if columns and (repeated or ceiling <= max(value + TOLERANCE / 10, to_beat)):
                self._known = [c for c, share in zip(columns, shares, strict=True) if share > 0]
                return value, Mixture(shares[shares > 0], self._known)
            columns.append(Column(summary, weights, forbidden))


def _mix(objective: Any, rows: Rows, columns: list[Column]) -> tuple[float, np.ndarray, np.ndarray]:
    """The best value, its shares of the columns, and the rows' prices.

    The last variable is a slack on every row, which is held at 0 when there is an objective.
    """
    summaries = np.array([column.summary for column in columns]).T
    seeking = objective is None
    solve = cast(Any, linprog)  # so that pyright does not read SciPy's source for its type
    result = solve(
        -np.append(np.zeros(len(columns)) if seeking else objective @ summaries, seeking),
        A_ub=np.hstack([rows @ summaries, np.ones((len(rows), 1))]),
        b_ub=np.zeros(len(rows)),
        A_eq=[[1] * len(columns) + [0]],
        b_eq=[1],
        bounds=[(0, None)] * len(columns) + [(None, None) if seeking else (0, 0)],
        options=HIGHS,
    )
    if not result.success:
        raise RuntimeError(f"HiGHS could not mix the policies: {result.message}")
    return -result.fun, result.x[:-1], -result.ineqlin.marginals
