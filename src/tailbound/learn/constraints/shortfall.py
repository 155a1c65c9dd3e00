"""CPPO's Lagrangian, −J + λ·(E[(η − D)⁺]/(1 − α) − η + β), for an episode's return D.

It is from the slides of Ying et al. (2022). They move η, λ and β by gradients and an unstated
rule. We set η where its gradient vanishes, at the 1 − α quantile of recent returns, and at least
at β; and λ follows the shortfall of the CVaR below β by `LogMultiplier`. D is undiscounted.
The reward and the shortfall are each divided by their deviation, so our λ has no units.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.errors import InputError, require
from tailbound.learn import actor_critic
from tailbound.learn.actor_critic import Estimates, Learner
from tailbound.learn.constraints.multipliers import LogMultiplier, relative_error
from tailbound.learn.constraints.window import Window
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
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
    """One whose CVaR implies the constraint where there is such, as for a chance or the mean."""
    chance = constraint.counts_episodes and constraint.allowed > 0
    implied = chance or isinstance(constraint.measure, CVaR | Mean)
    return constraint.tail_share if implied else PLAIN_RISK.tail_share


def with_tail(problem: Problem) -> Problem:
    """With no constraint, α = 0.9. Either way the critic sees the return so far."""
    return problem if problem.constraints else replace(problem, constraints=(PLAIN_RISK,))


class Shortfall(NamedTuple):
    window: Window
    eta: Array
    beta: Array
    multiplier: LogMultiplier

    @classmethod
    def init(cls, problem: Problem) -> "Shortfall":
        (constraint,) = with_tail(problem).constraints
        beta = jnp.float32(constraint.limit)
        return cls(Window.init(problem, constraint), beta, beta, LogMultiplier.init())

    def updated(
        self,
        problem: Problem,
        adaptation: Adaptation,
        segment: Segment,
        aims: Aims,
        progress: Array,
    ) -> "Shortfall":
        (constraint,) = with_tail(problem).constraints
        window, replaced = self.window.following(problem, constraint, segment)
        wider = replace(constraint, measure=CVaR(adaptation.beta_share))
        beta = -aims.limits[0] if problem.constraints else -window.risk(wider)
        returns = jnp.sort(-window.losses)
        quantile = returns[min(int(constraint.tail_share * len(returns)), len(returns) - 1)]
        pace = ETA_RATE * replaced if problem.constraints else 1
        eta = jnp.maximum(self.eta + pace * window.full * (quantile - self.eta), beta)
        error = relative_error(window.risk(constraint), -beta) * window.full
        started = (progress >= problem.warm_up) & window.full
        multiplier = self.multiplier.updated(error, replaced, progress, started)
        if not problem.constraints:
            capped = jnp.minimum(multiplier.value, adaptation.most_multiplier)
            multiplier = multiplier._replace(value=capped)
        return Shortfall(window, eta, beta, multiplier)

    def advantage(
        self, problem: Problem, settings: Learning, learner: Learner, segment: Segment
    ) -> tuple[Learner, Estimates, Float[Array, "steps slots"]]:
        """Of D − λ/(1 − α)·(η − D)⁺. `penalty.is_earned` says why it is charged at the end."""
        problem = with_tail(problem)
        short = jnp.maximum(self.eta - segment.after[..., 0], 0) / problem.constraints[0].tail_share
        learner, estimates = actor_critic.estimate(
            problem, settings, learner, segment, [segment.whole * short], undiscounted=[True]
        )
        return learner, estimates, actor_critic.lagrangian(estimates, [self.multiplier.value])

    def metrics(self, problem: Problem) -> dict[str, Array]:
        held = problem.constraints[0] if problem.constraints else f"{PLAIN_RISK.quantity} >= beta"
        return {f"multiplier of {held}": self.multiplier.value, "eta": self.eta, "beta": self.beta}


class State(NamedTuple):
    learner: Learner
    shortfall: Shortfall

    def improved(
        self,
        improve: Callable[..., tuple[Learner, dict[str, Array]]],
        problem: Problem,
        adaptation: Adaptation,
        settings: Learning,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple["State", dict[str, Array]]:
        """Move η, β and λ, and then the networks by `improve`: PPO's step or the plain one."""
        shortfall = self.shortfall.updated(problem, adaptation, segment, aims, progress)
        learner, estimates, advantage = shortfall.advantage(
            problem, settings, self.learner, segment
        )
        learner, metrics = improve(
            problem, settings, learner, segment, estimates, advantage, progress, key
        )
        return State(learner, shortfall), metrics | shortfall.metrics(problem)
