"""The memory of a policy that serves many limits: it is told a price and a budget for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.risk.constraint import Constraint, Objective
from tailbound.risk.measures import Chance, Mean
from tailbound.risk.totals import LEVELS, RunningTotals, Total

ROUNDING = 1e-4
"""A loss within this many grains of its budget has not passed it."""


class Dial(NamedTuple):
    """The last axis of each has an entry for each constraint."""

    log_prices: Any
    """log λ, where λ is the reward that a cost is worth, both in the critic's units."""
    budgets: Any
    """η, the loss past which an episode is charged."""


class Priced(eqx.Module):
    """The time, and for each constraint its price and what is left of its budget."""

    constraints: tuple[Constraint, ...] = eqx.field(static=True)
    horizon: int = eqx.field(static=True)
    dial: Dial
    spans: Float[Array, " constraints"]
    """The size of a whole budget."""
    grains: Float[Array, " constraints"]
    """The size of what one decision spends."""

    @classmethod
    def init(cls, constraints: tuple[Constraint, ...], horizon: int) -> "Priced":
        ones, budgets = jnp.ones(len(constraints)), [c.threshold for c in constraints]
        return cls(constraints, horizon, Dial(0 * ones, jnp.array(budgets, float)), ones, ones)

    @property
    def totals(self) -> tuple[Total, ...]:
        return tuple(constraint.total for constraint in self.constraints)

    @property
    def size(self) -> int:
        return 1 + sum(map(inputs_for, self.constraints))

    @property
    def note_size(self) -> int:
        return 0

    def at(self, dial: Dial) -> "Priced":
        return replace(self, dial=dial)

    def excess(self, totals: Array, seen: Array) -> Float[Array, "*batch constraints"]:
        """The loss less its budget. A level that has had no reading yet counts as a span short."""
        signs = np.array([c.sign for c in self.constraints], np.float32)
        unread = np.array([total.needs_a_reading for total in self.totals], np.float32)
        return jnp.where(unread > seen, -self.spans, signs * totals - self.dial.budgets)

    def is_over(self, excess: Array) -> Array:
        return jnp.where(excess > ROUNDING * self.grains, 1.0, 0.0)

    def recall(self, so_far: RunningTotals, note: Array) -> Float[Array, "*batch size"]:
        """Each input is of about unit size already, so the policy's normaliser leaves it alone."""
        time = so_far.steps[..., None] * (4 / self.horizon) - 2
        if not self.constraints:
            return time
        excess = self.excess(so_far.totals, so_far.seen)
        near = (jnp.log1p(jnp.maximum(side * excess / self.grains, 0)) for side in (1, -1))
        thresholds = np.array([c.threshold for c in self.constraints], np.float32)
        columns = (
            self.dial.log_prices,
            2 * excess / self.spans,
            next(near) - next(near),  # it is finest where the budget runs out
            self.is_over(excess),
            2 * (self.dial.budgets - thresholds) / self.spans,
        )
        inputs = [
            column[..., i : i + 1]
            for i, constraint in enumerate(self.constraints)
            for column in columns[: inputs_for(constraint)]
        ]
        return jnp.concatenate([time, *inputs], axis=-1)

    def note(self, observation: Array, sample: Array) -> Float[Array, "0"]:
        return jnp.zeros(0)


def covered(limit: float, cover: Sequence[float] | None) -> tuple[float, float]:
    """The least and the most limit that a policy trained under this one serves."""
    ends = [limit / 2, limit * 2, *(cover or ())]
    return min(ends), max(ends)


def has_budget(constraint: Constraint) -> bool:
    """Under a mean, or for a flag, the price says it all."""
    return not isinstance(constraint.measure, Mean) and constraint.total.kind != "any"


def is_free(goal: Constraint) -> bool:
    """Whether its budget is tied to no limit or threshold, and is to be set for the least risk."""
    return isinstance(goal, Objective) and has_budget(goal) and not isinstance(goal.measure, Chance)


def inputs_for(constraint: Constraint) -> int:
    """A sum needs only what is left of its budget. A level also needs the budget itself."""
    if constraint.total.kind in LEVELS:
        return 5
    return 1 if isinstance(constraint.measure, Mean) and constraint.total.kind == "sum" else 4
