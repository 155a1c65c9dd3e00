"""The dial at which training acts, moved until its episodes keep each limit.

The networks have learnt the dials round it already, so the risk answers at once, and plain
integral control settles where a multiplier and a policy would chase each other.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from tailbound.learn.constraints.window import Window, losses_of
from tailbound.learn.priced.charges import free_budget, lightness, share_over, steered_as
from tailbound.learn.problem import Problem
from tailbound.policy.priced import Dial, has_budget, is_free
from tailbound.risk.constraint import Constraint, Objective, is_hard
from tailbound.rollout.segment import Segment

CHEAPEST, DEAREST = -4.0, 5.0
"""The range of a log price. At either end, one of the two streams no longer counts."""
FIRST = 1.0
"""The log price at the start: most tasks end within 1.5 of it."""
SPEED = 20.0
"""The most that a log price could move in a whole run."""
BEGINS, ARRIVES = 0.1, 0.9
"""Between these shares of training, the risk is led from where it stands down to the limit."""
WINDOWS_IN_A_RUN, SHORTEST_WINDOW, LONGEST_WINDOW = 25, 16, 1024


class Gauge(NamedTuple):
    window: Window
    first_excess: Array
    """How far the risk was past its limit when steering began."""

    @classmethod
    def init(cls, problem: Problem) -> "Gauge":
        size = math.ceil(problem.episodes_per_iteration * problem.iterations / WINDOWS_IN_A_RUN)
        return cls(Window.empty(min(max(size, SHORTEST_WINDOW), LONGEST_WINDOW)), jnp.zeros(()))

    @property
    def whole_units(self) -> Array:
        losses = self.window.losses
        return (losses == losses.round()).all() & losses.any()

    def following(
        self, problem: Problem, constraint: Constraint, segment: Segment, progress: Array
    ) -> "Gauge":
        losses = losses_of(problem, constraint, segment.after)
        window, _ = self.window.pushed(losses.ravel(), segment.whole.ravel())
        excess = jnp.maximum(window.risk(c := steered_as(constraint)) - c.allowed, 0)
        begun = self.window.full & (progress >= BEGINS)
        return Gauge(window, jnp.where(begun, self.first_excess, excess))


def steered(
    problem: Problem, dial: Dial, gauges: list[Gauge], spans: Array, growth: Array, progress: Array
) -> Dial:
    """The critic's units have grown by e^`growth`, which must not change what a cost is worth."""
    log_prices = dial.log_prices + (progress >= BEGINS) * (
        growth[1:] - growth[-problem.has_objective]
    )
    each = zip(problem.constraints, gauges, spans, log_prices, dial.budgets, strict=True)
    moved = [
        Steering(c, gauge, span, progress).moved(log_price, budget, problem.iterations)
        for c, gauge, span, log_price, budget in each
    ]
    return Dial(*jnp.array(moved).reshape(-1, 2).T)


class Steering(NamedTuple):
    """One constraint's."""

    constraint: Constraint
    gauge: Gauge
    span: Array
    progress: Array

    def moved(self, log_price: Array, budget: Array, iterations: int) -> tuple[Array, Array]:
        pace = self.gauge.window.full * (1 - 0.7 * self.progress) * SPEED / iterations
        if not isinstance(self.constraint, Objective):
            log_price += pace * self._error(log_price) * (self.progress >= BEGINS)
        budget += jnp.minimum(2 * pace, 1) * (self._best_budget(log_price) - budget)
        return log_price.clip(CHEAPEST, DEAREST), budget

    def _error(self, log_price: Array) -> Array:
        """From −1 to 1. The risk is led down to the limit, and a low price lets it arrive early.

        Safety is a skill, and only bold episodes teach it. A price that chased the limit from the
        start would make the policy timid, and leave the replay with nothing to learn from.
        """
        c, window = steered_as(self.constraint), self.gauge.window
        if c.counts_episodes:
            size = c.allowed + 1 / len(window.losses)
            scale = 2 * size
        else:
            size, deviation = self.span, window.losses.std() * lightness(c, window.losses)
            # The more episodes a window holds, the smaller an excess that is no mere noise.
            scale = min(max(8 / len(window.losses) ** 0.5, 0.5), 2) * deviation
            scale += 0.02 * abs(c.allowed) + 1e-30
        left = ((ARRIVES - self.progress) / (ARRIVES - BEGINS)).clip(0, 1)
        leeway = size * ((1 + self.gauge.first_excess / size) ** left - 1)
        excess = window.risk(c) - c.allowed
        wanted = jnp.where(log_price > FIRST, leeway, excess.clip(0, leeway))
        return ((excess - wanted) / scale).clip(-1, 1)

    def _best_budget(self, log_price: Array) -> Array | float:
        c, window = self.constraint, self.gauge.window
        if not has_budget(c):
            return c.threshold
        if is_free(c):
            return free_budget(c, window.losses, self.progress)
        if c.counts_episodes:
            # In whole units, the jump is easier to learn midway between two of them.
            whole = self.gauge.whole_units & bool(c.allowed)
            return jnp.where(whole, math.floor(c.threshold) + 0.5, c.threshold)
        at_risk = jnp.quantile(window.losses, 1 - share_over(c))
        if is_hard(c):
            return jnp.minimum(at_risk, c.threshold)
        return budget_for(c.allowed, window.risk(c), at_risk, log_price)


def budget_for(limit: float, risk: Array, at_risk: Array, log_price: Array) -> Array:
    """The value at risk, where η minimises a CVaR (Rockafellar and Uryasev, 2000).

    A policy stops at its budget, so any budget tends to become the value at risk. Hence it rises
    to spend slack, and passes the limit only where no price can keep that: for the least risk.
    """
    hopeless = (1 - (DEAREST - log_price) / 1.5).clip(0, 1)
    past = (at_risk - 0.1 * (risk - limit) - limit).clip(0, None)
    return (at_risk + (limit - risk).clip(0, None)).clip(None, limit + hopeless * past)
