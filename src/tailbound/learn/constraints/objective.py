"""An objective as a step cost: the change in ψ of the loss that an episode is heading for.

That is its loss so far, plus the usual rate for the steps that are left. It is a potential (Ng et
al., 1999), so the charges of an episode add up to ψ of its loss. But each falls when the harm is
done, even for a total that must be earned, so that a discounted critic sees it.

A CVaR's hinge is rounded off, and sharpens in training. A policy stops at a sharp one, which makes
any η the value at risk, and so a local optimum. At a soft one, the episodes that stop there count
with the share that they have in the tail, and the policy moves them if that pays.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tailbound.learn.constraints.penalty import Penalty, PenaltyState
from tailbound.learn.constraints.window import step_losses
from tailbound.learn.problem import Problem
from tailbound.risk.constraint import Constraint, Objective
from tailbound.risk.measures import CVaR, Quantile
from tailbound.rollout.segment import Segment

FIRST_SOFTNESS, LAST_SOFTNESS = 0.4, 0.01
"""The width of the hinge's bend, in deviations of the loss."""
FADED, SHARP = 0.2, 0.4
"""In tail-ppo, the shares of training after which the plain loss has its final weight, and the
hinge its final width. With no replay, it needs the rest to learn where to stop."""


def softness(losses: Any, progress: Any) -> Any:
    share = FIRST_SOFTNESS * (LAST_SOFTNESS / FIRST_SOFTNESS) ** progress
    return share * losses.std() + 1e-6 * abs(losses).max() + 1e-20


def soft_hinge(excess: Array, width: Array) -> Array:
    return width * jax.nn.softplus(excess / width)


@partial(jax.jit, static_argnums=1)
def soft_at_risk(losses: Any, share: float, width: Any) -> Array:
    """The η at which the soft hinge's mean slope is `share`, by bisection."""

    def halved(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        low = jax.nn.sigmoid((losses - middle) / width).mean() > share
        return jnp.where(low, middle, ends[0]), jnp.where(low, ends[1], middle)

    return jax.lax.fori_loop(0, 16, halved, (losses.min() - 9 * width, losses.max() + 9 * width))[0]


def still_to_come(problem: Problem, goal: Constraint, mean_loss: Array, steps: Array) -> Array:
    """The loss that an episode of that age would add at the usual rate."""
    paced = isinstance(goal, Objective) and goal.total.kind == "sum"
    return paced * mean_loss * jnp.maximum(1 - steps / problem.horizon, 0)


class ObjectivePenalty(Penalty):
    """Its multiplier is 1, and η follows the value at risk.

    The plain loss fades out early in training, so at first every episode teaches.
    For a CVaR, `PenaltyState.jump` is the width of the hinge.
    """

    def observe(
        self, state: PenaltyState, segment: Segment, limit: Array, exact: Array, progress: Array
    ) -> PenaltyState:
        window, replaced = state.window.following(self.problem, self.constraint, segment)
        losses, measure = window.losses, self.constraint.measure
        jump = jnp.where(losses.std() > 0, 2 * losses.std(), 1)
        if isinstance(measure, CVaR):
            jump = softness(losses, jnp.minimum(progress / SHARP, 1))
            targets = soft_at_risk(losses, measure.share, jump)
        elif isinstance(measure, Quantile):
            targets = jnp.quantile(losses, 1 - self.constraint.allowed)
        else:
            targets = self.knot_targets(jnp.sort(losses), state.knots, limit)
        rate = jnp.where(state.window.full, self.knot_rate * replaced, 1)
        multiplier = state.multiplier._replace(value=jnp.ones(()))
        return PenaltyState(window, state.knots + rate * (targets - state.knots), jump, multiplier)

    def psi(self, state: PenaltyState, losses: Array, floor: Array | float) -> Array:
        if not isinstance(measure := self.constraint.measure, CVaR):
            return super().psi(state, losses, floor)
        shaped = soft_hinge(losses - state.knots[0], state.jump) / measure.share
        return floor * losses + (1 - floor) * shaped

    def floor_at(self, progress: Array) -> Array:
        return self.floor + (1 - self.floor) * jnp.maximum(0, 1 - progress / FADED)

    def edge(self, state: PenaltyState) -> Array | float:
        return state.knots[0]

    def cost_in(self, state: PenaltyState, segment: Segment, progress: Array) -> Array:
        problem, goal, steps = self.problem, self.constraint, segment.before.steps[:-1]
        then, now = step_losses(problem, goal, segment)
        mean, floor = state.window.losses.mean(), self.floor_at(progress)
        then += still_to_come(problem, goal, mean, steps)
        now += ~segment.whole * still_to_come(problem, goal, mean, steps + problem.repeat)
        # A level has no value before its first reading, so it starts from the usual one.
        then = jnp.where(goal.total.needs_a_reading & (steps == 0), mean, then)
        return self.psi(state, now, floor) - self.psi(state, then, floor)
