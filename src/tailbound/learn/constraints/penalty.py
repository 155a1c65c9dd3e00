"""A risk constraint as an ordinary expected cost.

Near the current distribution of the loss X, each measure changes as E ψ(X) does, for some ψ.
Limiting E ψ(X) is a plain constrained problem with the step cost ψ(C + c) − ψ(C), where C is
the loss so far. ψ is piecewise linear, and its knots follow the window of recent episodes.

| Measure | ψ(x) |
|---|---|
| mean | x |
| worst share q | (x − η)⁺ / q (Rockafellar and Uryasev, 2000) |
| best share q | min(x, η) / q, with η the q-quantile |
| max | that of the worst 10%, with η at the limit aimed for |
| prob, quantile | a jump at the threshold, and a small hinge for when every episode is past it |
| Wang, CPW | ∫ˣ g(F(y)) dy, with g the measure's weights and F the window's distribution |
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.learn.constraints.multipliers import LogMultiplier, relative_error
from tailbound.learn.constraints.window import FEWEST_TURNOVERS, Window
from tailbound.learn.problem import TIGHTEN_FROM, Problem
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import (
    BestCVaR,
    Chance,
    Cpw,
    CVaR,
    Mean,
    Quantile,
    Wang,
    Worst,
    rank_weights,
)
from tailbound.rollout.segment import Segment

PIECES = 32
ETA_RATE = 0.2
QUANTILE_RATE = 0.04
"""Wang and CPW can be concave in the distribution: knots that kept up with it would chase it."""
PUSH = 0.15
HASTE_IN_NEVER = 6
"""Breaches of a limit of 0 soon become rare, and the multiplier must rise on the few left."""
STEERED_TAIL = CVaR(0.1)
"""What a hard limit's multiplier follows."""


class Penalty(NamedTuple):
    window: Window
    knots: Float[Array, " knots"]
    jump: Array
    """The height of a chance constraint's jump, in units of the total."""
    multiplier: LogMultiplier

    @classmethod
    def init(cls, problem: Problem, constraint: Constraint) -> "Penalty":
        knots = jnp.full(len(_slopes(constraint)) - 1, constraint.threshold, jnp.float32)
        multiplier = LogMultiplier.init(problem.first_multiplier)
        return cls(Window.init(problem, constraint), knots, jnp.zeros(()), multiplier)

    def updated(
        self,
        problem: Problem,
        constraint: Constraint,
        segment: Segment,
        limit: Array,
        exact: Array,
        progress: Array,
    ) -> "Penalty":
        window, replaced = self.window.following(problem, constraint, segment)
        replaced = replaced * window.full
        over = window.losses > constraint.threshold
        steered = constraint
        if isinstance(constraint.measure, Worst):
            # Exploration keeps the worst episode over, and a multiplier that followed it would
            # only rise. So it follows the tail, and later pushes on whatever excess is left.
            steered, exact = replace(constraint, measure=STEERED_TAIL), progress >= TIGHTEN_FROM
        resolution = constraint.counts_episodes / len(window.losses)
        error = relative_error(window.risk(steered), limit, resolution)
        # An excess too small to move the risk still breaks a limit that the tail sits on.
        error = jnp.where(exact, jnp.maximum(error, PUSH * over.any()), error)
        if _allows_nothing(constraint):
            error = _error_in_never(over, progress)
        targets = knot_targets(constraint, jnp.sort(window.losses), self.knots, limit)
        rate = QUANTILE_RATE if isinstance(constraint.measure, Wang | Cpw) else ETA_RATE
        typical_over = jnp.sum(over * jnp.abs(window.losses)) / jnp.maximum(over.sum(), 1)
        pace = replaced * max(1, FEWEST_TURNOVERS / problem.iterations)
        if _allows_nothing(constraint):
            pace *= HASTE_IN_NEVER
        return Penalty(
            window,
            self.knots + rate * replaced * (targets - self.knots),
            jnp.where(over.any(), typical_over, self.jump),
            self.multiplier.updated(
                error * window.full,
                pace,
                progress,
                progress >= problem.warm_up,
                problem.first_multiplier,
            ),
        )

    def psi(self, constraint: Constraint, losses: Array, floor: Array | float) -> Array:
        """floor·x + (1 − floor)·ψ(x)."""
        slopes = _slopes(constraint)
        hinges = jnp.maximum(losses[..., None] - self.knots, 0)
        shaped = slopes[0] * losses + jnp.sum(hinges * np.diff(slopes), axis=-1)
        if constraint.counts_episodes:
            shaped += self.jump * (losses > constraint.threshold)
        return floor * losses + (1 - floor) * shaped

    def pace(self, constraint: Constraint, losses: Array) -> Array | float:
        """A factor for the actor's rate: under a limit of 0, where λ gets very large.

        Steps are normalised, so a batch with no breach would move the policy as far as one with,
        and breaches would settle at about one a batch. It gets 1/(1 + λ). And λ magnifies the
        critic's noise until the task is unlearnt, so every step also gets min(1, 2/√(1 + λ)).
        """
        if not _allows_nothing(constraint):
            return 1.0
        share = 1 / (1 + self.multiplier.value)
        return jnp.where((losses > 0).any(), 1, share) * jnp.minimum(2 * jnp.sqrt(share), 1)


def _allows_nothing(constraint: Constraint) -> bool:
    return isinstance(constraint.measure, Worst) and constraint.threshold == 0


def _error_in_never(over: Array, progress: Array) -> Array:
    """A limit of 0 has no slack to measure, so follow the share of episodes over it.

    Some are allowed at first, or exploration alone would raise the multiplier until it drowned
    the reward. The allowance falls from a fifth to none, at 60% of training.
    """
    allowed, one = 0.2 * jnp.maximum(1 - progress / 0.6, 0) ** 2, 1 / len(over)
    return jnp.clip(jnp.log((over.mean() + one) / (allowed + one)) / 2, -1, 1)


def is_earned(constraint: Constraint) -> bool:
    """Whether an episode starts past the limit and must earn its way out, as under one on return.

    ψ is then charged once, at the end, and not discounted. Its differences would pay for all that
    is earned up to η, and discounted, for getting there fast, which favours the risky action.
    """
    earned = constraint.threshold < 0 and constraint.total.kind in ("sum", "last")
    return earned and not isinstance(constraint.measure, Mean)


def floor_at(
    problem: Problem, constraint: Constraint, last: float | None, progress: Array
) -> Array:
    """The weight of the plain cost, which gives feedback long before the tail can.

    It falls from 1 over the first half of training. Long tasks keep some; left high, it picks
    the wrong action wherever the lower mean has the worse tail. A hard limit keeps less, since
    its multiplier ends high, and would hold down the cost of every episode.
    """
    long = max(0.0, 1 - 25 / problem.decisions)
    usual = (
        0.05 * long if isinstance(constraint.measure, Worst) else problem.preset.floor or 0.5 * long
    )
    last = usual if last is None else last
    return last + (1 - last) * jnp.maximum(0, 1 - 2 * progress)


def stops_on(losses: Any, limit: Any) -> Any:
    """Whether far more episodes end exactly on the limit than past it.

    Then costs come in whole units, and the last one is worth spending. Any η under the limit
    would charge for it, and the policy would settle one unit short.
    """
    return (losses == limit).sum() > 2 * (losses > limit).sum()


def _slopes(constraint: Constraint) -> np.ndarray:
    """ψ's slope before the first knot, and after each."""
    match constraint.measure:
        case Mean():
            return np.array([1.0])
        case CVaR(share):
            return np.array([0, 1 / share])
        case BestCVaR(share):
            return np.array([1 / share, 0])
        case Worst():
            return np.array([0, 1 / STEERED_TAIL.share])
        case Chance() | Quantile():
            return np.array([0, 0.25])
        case Wang() | Cpw():
            return PIECES * rank_weights(constraint.measure, np.ones(PIECES))


def knot_targets(constraint: Constraint, ordered: Array, knots: Array, limit: Array) -> Array:
    def quantiles(levels: np.ndarray) -> Array:
        return ordered[np.minimum(levels * len(ordered), len(ordered) - 1).astype(int)]

    match constraint.measure:
        case CVaR(share):
            # The largest η that is still feasible, so that slack gets spent. It never passes
            # the limit, where the hinge would vanish on a broken constraint.
            excess = jnp.mean(jnp.maximum(ordered - knots[0], 0)) / share
            eta = jnp.maximum(jnp.minimum(quantiles(np.array([1 - share])), limit), limit - excess)
            return jnp.where(stops_on(ordered, limit), limit, eta)
        case Worst():
            return jnp.reshape(limit, 1)
        case BestCVaR(share):
            return quantiles(np.array([share]))
        case Wang() | Cpw():
            return quantiles(np.arange(1, PIECES) / PIECES)
        case _:
            return knots
