"""CPPO's Lagrangian, −J + λ·(E[(η − D)⁺]/(1 − α) − η + β), for an episode's return D.

It is from the slides of Ying et al. (2022). They move η, λ and β by gradients and an unstated
rule. We set η where its gradient vanishes, at the 1 − α quantile of recent returns, and at least
at β; and λ follows the shortfall of the CVaR below β by `LogMultiplier`. D is undiscounted.
The reward and the shortfall are each divided by their deviation, so our λ has no units.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from tailbound.errors import InputError, require
from tailbound.learn.constraints.multipliers import LogMultiplier, relative_error
from tailbound.learn.constraints.rule import ConstraintRule, Totals, Whole
from tailbound.learn.constraints.window import Window
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.risk.constraint import PLAIN_RISK, Constraint
from tailbound.risk.measures import CVaR, Mean
from tailbound.risk.totals import RETURN
from tailbound.rollout.segment import Segment

ETA_RATE = 0.5


@dataclass(frozen=True)
class Adaptation:
    """How β adapts when there is no constraint to fix it."""

    beta_share: float = 0.2
    """With no constraint, β is the mean of this worst share of recent returns."""
    most_multiplier: float = 1.0
    """With no constraint, the cap on λ. That β is never reached, so λ would rise without end."""

    def __post_init__(self) -> None:
        require("beta_share", self.beta_share, 0.1, 1)
        require("most_multiplier", self.most_multiplier, 0, 100)


def on_the_return(name: str, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
    """Under another measure of the return, a CVaR is held to the same level."""
    if constraints[1:] or any((c.total, c.sign) != (RETURN, -1) for c in constraints):
        raise InputError(
            f"{name} takes one lower limit on the return, such as 'cvar(return, 0.9) >= 2800', or "
            "the constraint 'none', under which it adapts its own. For any others, use tail-ppo."
        )
    return tuple(Constraint(RETURN, CVaR(_share(c)), -c.threshold, -1) for c in constraints)


def _share(constraint: Constraint) -> float:
    """A tail share whose CVaR implies the constraint, as for a chance or the mean; or else 10%."""
    chance = constraint.counts_episodes and constraint.allowed > 0
    implied = chance or isinstance(constraint.measure, CVaR | Mean)
    return constraint.tail_share if implied else PLAIN_RISK.tail_share


class Shortfall(NamedTuple):
    window: Window
    eta: Array
    beta: Array
    multiplier: LogMultiplier


@dataclass(frozen=True)
class ShortfallRule(ConstraintRule):
    """The cost is (η − D)⁺/(1 − α). `penalty.is_earned` says why it is charged at the end."""

    adaptation: Adaptation | None
    """None if a constraint fixes β."""
    warm_up: float
    first_multiplier: float

    @classmethod
    def of(cls, problem: Problem, adaptation: Adaptation) -> "ShortfallRule":
        """With no constraint, α = 0.9. Either way the critic sees the return so far."""
        start = problem.resolved["warm_up"], problem.resolved["cppo_first_multiplier"]
        if problem.constraints:
            return cls(problem, None, *start)
        return cls(replace(problem, constraints=(PLAIN_RISK,)), adaptation, *start)

    def init(self) -> Shortfall:
        (constraint,) = self.problem.constraints
        beta, multiplier = jnp.float32(constraint.limit), LogMultiplier.init(self.first_multiplier)
        return Shortfall(Window.init(self.problem, constraint), beta, beta, multiplier)

    def observe(self, state: Shortfall, segment: Segment, aims: Aims, progress: Array) -> Shortfall:
        (constraint,), adaptation = self.problem.constraints, self.adaptation
        window, replaced = state.window.following(self.problem, constraint, segment)
        if adaptation:
            beta, speed = -window.risk(replace(constraint, measure=CVaR(adaptation.beta_share))), 1
        else:
            beta, speed = -aims.limits[0], ETA_RATE * replaced
        returns = jnp.sort(-window.losses)
        quantile = returns[min(int(constraint.tail_share * len(returns)), len(returns) - 1)]
        eta = jnp.maximum(state.eta + speed * window.full * (quantile - state.eta), beta)
        error = relative_error(window.risk(constraint), -beta) * window.full
        started, first = (progress >= self.warm_up) & window.full, self.first_multiplier
        multiplier = state.multiplier.updated(error, replaced, progress, started, first)
        if adaptation:
            capped = jnp.minimum(multiplier.value, adaptation.most_multiplier)
            multiplier = multiplier._replace(value=capped)
        return Shortfall(window, eta, beta, multiplier)

    def costs(
        self, state: Shortfall, before: Totals, after: Totals, whole: Whole, progress: Array
    ) -> list[Array]:
        share = self.problem.constraints[0].tail_share
        return [whole * (jnp.maximum(state.eta - after[..., 0], 0) / share)]

    def multipliers(self, state: Shortfall) -> list[Array]:
        return [state.multiplier.value]

    @property
    def undiscounted(self) -> list[bool]:
        return [True]

    def metrics(self, state: Shortfall) -> Metrics:
        held = f"{PLAIN_RISK.quantity} >= beta" if self.adaptation else self.problem.constraints[0]
        value = state.multiplier.value
        return {f"multiplier of {held}": value, "eta": state.eta, "beta": state.beta}
