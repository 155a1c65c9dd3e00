"""How training differs under a hard limit, such as `max(cost) <= 40`, and under a limit of 0."""

import math
from dataclasses import replace
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tailbound.learn.constraints.penalty import Penalty, PenaltyState
from tailbound.learn.constraints.window import TOLERANCE, Window
from tailbound.learn.problem import TIGHTEN_FROM
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import CVaR, Floats, risk_of

STEERED_TAIL = CVaR(0.1)
FAR_SHARE = 0.001
REACH_MARGIN = 1.5


class HardPenalty(Penalty):
    """Exploration keeps the worst episode over, and a multiplier that followed it would only rise.

    So it follows the worst 10%, and later pushes on whatever excess is left.
    """

    @property
    def steered(self) -> Constraint:
        return replace(self.constraint, measure=STEERED_TAIL)

    def error(self, window: Window, limit: Array, exact: Array, progress: Array) -> Array:
        return super().error(window, limit, progress >= TIGHTEN_FROM, progress)

    def knot_targets(self, ordered: Array, knots: Array, limit: Array) -> Array:
        return jnp.reshape(limit, 1)


class ZeroPenalty(HardPenalty):
    """A limit of 0 has no slack to measure, so λ follows the share of episodes over it."""

    multiplier_speed: ClassVar[int] = 6
    """Breaches soon become rare, and the multiplier must rise on the few that are left."""
    most_multiplier: ClassVar[float] = 20.0
    """Noise always leaves a few. Past this, λ hides the reward and the margin grows no more."""

    def error(self, window: Window, limit: Array, exact: Array, progress: Array) -> Array:
        """Some breaches are allowed at first, or exploration alone would raise the multiplier until
        it drowned the reward. The allowance falls from a fifth to none, at 60% of training."""
        allowed, one = 0.2 * jnp.maximum(1 - progress / 0.6, 0) ** 2, 1 / len(window.losses)
        return jnp.clip(jnp.log(((window.losses > 0).mean() + one) / (allowed + one)) / 2, -1, 1)

    def pace(self, state: PenaltyState, losses: Array) -> Array:
        """Steps are normalised, so a batch with no breach would move the policy as far as one with,
        and breaches would settle at about one a batch. It gets 1/(1 + λ). And λ magnifies the
        critic's noise until the task is unlearnt, so every step also gets min(1, 2/√(1 + λ))."""
        share = 1 / (1 + state.multiplier.value)
        return jnp.where((losses > 0).any(), 1, share) * jnp.minimum(2 * jnp.sqrt(share), 1)


def reach(constraint: Constraint, totals: Floats) -> float:
    """How far the verdict's worst episode may lie past the tail that steers a hard limit.

    A tail that gathers on one value comes from whole units, and what passes it is exploration.

    The worst episode at hand is too much a matter of luck to aim by, so we take the worst 0.1%, and
    extend it as an exponential tail. There the worst k of n average 1 + Σ 1/i, for k < i ≤ n.
    """
    losses = np.sort(constraint.losses(totals, tolerance=TOLERANCE))
    worst_quarter = losses[-len(losses) // 4 :]
    if np.unique(worst_quarter, return_counts=True)[1].max() > len(worst_quarter) / 4:
        return 0.0
    far, near = max(int(FAR_SHARE * len(losses)), 1), math.ceil(STEERED_TAIL.share * len(losses))
    spacings = 1 / np.arange(2, near + 1)
    gap = losses[-far:].mean() - risk_of(STEERED_TAIL, losses)
    return REACH_MARGIN * float(gap * (spacings.sum() / spacings[far - 1 :].sum()))
