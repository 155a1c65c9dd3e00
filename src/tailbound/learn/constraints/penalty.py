"""A risk constraint as an ordinary expected cost.

Near the current distribution of the loss X, each measure changes as E ψ(X) does, for some ψ.
Limiting E ψ(X) is a plain constrained problem with the step cost ψ(C + c) − ψ(C), where C is
the loss so far. ψ is piecewise linear, and its knots follow the window of recent episodes.

| Measure | ψ(x) |
|---|---|
| mean | x |
| worst share q | (x − η)⁺ / q (Rockafellar and Uryasev, 2000) |
| best share q | min(x, η) / q, with η the q-quantile |
| max | that of the worst 10%, with η at the limit aimed for: see `hard.py` |
| prob, quantile | a jump at the threshold, and a small hinge for when every episode is past it |
| Wang, CPW | ∫ˣ g(F(y)) dy, with g the measure's weights and F the window's distribution |
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.learn.constraints.multipliers import MOST, LogMultiplier, relative_error
from tailbound.learn.constraints.window import FEWEST_TURNOVERS, Window
from tailbound.learn.problem import Problem
from tailbound.risk.constraint import Constraint, Objective
from tailbound.risk.measures import BestCVaR, Cpw, CVaR, Mean, Wang, rank_weights
from tailbound.rollout.segment import Segment

PIECES = 32
ETA_RATE = 0.2
QUANTILE_RATE = 0.04
"""Wang and CPW can be concave in the distribution: knots that kept up with it would chase it."""
PUSH = 0.15


class PenaltyState(NamedTuple):
    window: Window
    knots: Float[Array, " knots"]
    jump: Array
    """The height of a chance constraint's jump, in units of the total."""
    multiplier: LogMultiplier


@dataclass(frozen=True)
class Penalty:
    """ψ and λ for one constraint."""

    multiplier_speed: ClassVar[int] = 1
    most_multiplier: ClassVar[float] = MOST

    problem: Problem
    constraint: Constraint
    floor: float
    """The final weight of the plain cost, which gives feedback long before the tail can."""
    warm_up: float
    first_multiplier: float

    def init(self) -> PenaltyState:
        knots = jnp.full(len(self.slopes) - 1, self.constraint.threshold, jnp.float32)
        window, first = Window.init(self.problem, self.constraint), self.first_multiplier
        return PenaltyState(window, knots, jnp.zeros(()), LogMultiplier.init(first))

    def observe(
        self, state: PenaltyState, segment: Segment, limit: Array, exact: Array, progress: Array
    ) -> PenaltyState:
        window, replaced = state.window.following(self.problem, self.constraint, segment)
        replaced, over = replaced * window.full, window.losses > self.constraint.threshold
        error = self.error(window, limit, exact, progress) * window.full
        targets = self.knot_targets(jnp.sort(window.losses), state.knots, limit)
        typical_over = jnp.sum(over * jnp.abs(window.losses)) / jnp.maximum(over.sum(), 1)
        speed = replaced * max(1, FEWEST_TURNOVERS / self.problem.iterations)
        speed, started = speed * self.multiplier_speed, progress >= self.warm_up
        return PenaltyState(
            window,
            state.knots + self.knot_rate * replaced * (targets - state.knots),
            jnp.where(over.any(), typical_over, state.jump),
            state.multiplier.updated(
                error, speed, progress, started, self.first_multiplier, self.most_multiplier
            ),
        )

    def psi(self, state: PenaltyState, losses: Array, floor: Array | float) -> Array:
        """floor·x + (1 − floor)·ψ(x)."""
        hinges = jnp.maximum(losses[..., None] - state.knots, 0)
        shaped = self.slopes[0] * losses + jnp.sum(hinges * np.diff(self.slopes), axis=-1)
        if self.steered.counts_episodes:
            shaped += state.jump * (losses > self.edge(state))
        return floor * losses + (1 - floor) * shaped

    def edge(self, state: PenaltyState) -> Array | float:
        """Where ψ jumps, if it does."""
        return self.constraint.threshold

    def floor_at(self, progress: Array) -> Array:
        """The weight of the plain cost falls from 1 over the first half of training."""
        return self.floor + (1 - self.floor) * jnp.maximum(0, 1 - 2 * progress)

    def pace(self, state: PenaltyState, losses: Array) -> Array | float:
        """A factor for the actor's rate on a batch with these losses."""
        return 1.0

    @property
    def knot_rate(self) -> float:
        return QUANTILE_RATE if isinstance(self.constraint.measure, Wang | Cpw) else ETA_RATE

    @property
    def steered(self) -> Constraint:
        """The constraint whose risk λ follows, and whose measure shapes ψ."""
        return self.constraint

    def error(self, window: Window, limit: Array, exact: Array, progress: Array) -> Array:
        resolution = self.constraint.counts_episodes / len(window.losses)
        error = relative_error(window.risk(self.steered), limit, resolution)
        # An excess too small to move the risk still breaks a limit that the tail sits on.
        push = PUSH * (window.losses > self.constraint.threshold).any()
        return jnp.where(exact, jnp.maximum(error, push), error)

    @property
    def slopes(self) -> np.ndarray:
        """ψ's slope before the first knot, and after each."""
        match measure := self.steered.measure:
            case Mean():
                return np.array([1.0])
            case CVaR(share):
                return np.array([0, 1 / share])
            case BestCVaR(share):
                return np.array([1 / share, 0])
            case Wang() | Cpw():
                return PIECES * rank_weights(measure, np.ones(PIECES))
            case _:
                return np.array([0, 0.25])

    def knot_targets(self, ordered: Array, knots: Array, limit: Array) -> Array:
        def quantiles(levels: np.ndarray) -> Array:
            return ordered[np.minimum(levels * len(ordered), len(ordered) - 1).astype(int)]

        match self.constraint.measure:
            case CVaR(share):
                # The largest η that is still feasible, so that slack gets spent. It never passes
                # the limit, where the hinge would vanish on a broken constraint.
                excess = jnp.mean(jnp.maximum(ordered - knots[0], 0)) / share
                eta = jnp.minimum(quantiles(np.array([1 - share])), limit)
                return jnp.where(stops_on(ordered, limit), limit, jnp.maximum(eta, limit - excess))
            case BestCVaR(share):
                return quantiles(np.array([share]))
            case Wang() | Cpw():
                return quantiles(np.arange(1, PIECES) / PIECES)
            case _:
                return knots


def is_earned(constraint: Constraint) -> bool:
    """Whether an episode starts past the limit and must earn its way out, as under one on return.

    ψ is then charged once, at the end, and not discounted. Its differences would pay for all that
    is earned up to η, and discounted, for getting there fast, which favours the risky action.
    """
    earned = constraint.threshold < 0 and constraint.total.kind in ("sum", "last")
    return earned and not (
        isinstance(constraint.measure, Mean) or isinstance(constraint, Objective)
    )


def stops_on(losses: Any, limit: Any) -> Any:
    """Whether far more episodes end exactly on the limit than past it.

    Then costs come in whole units, and the last one is worth spending. Any η under the limit
    would charge for it, and the policy would settle one unit short.
    """
    return (losses == limit).sum() > 2 * (losses > limit).sum()
