"""What an episode is charged for passing its budget η by x = loss − η.

| Measure | ψ(x) |
|---|---|
| mean | x |
| worst share, max | x⁺ (Rockafellar and Uryasev, 2000), steepened by `BEND` |
| best share | min(x, 0) |
| prob, quantile | a jump at 0, and a small hinge for when every episode is past it |
| Wang, CPW | two slopes: the measure's mean weights below and above the worst fifth |

The price takes up any factor, so one critic serves every tail level of a measure.
"""

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.learn.constraints.hard import STEERED_TAIL
from tailbound.learn.constraints.objective import soft_at_risk, soft_hinge, softness
from tailbound.learn.constraints.penalty import is_earned
from tailbound.policy.priced import Priced
from tailbound.risk.constraint import Constraint, Objective, is_hard, is_hard_zero
from tailbound.risk.measures import BestCVaR, Chance, Cpw, CVaR, Mean, Quantile, Wang, Worst

JUMP = 2.0
"""In the critic's units."""
BEND = 2.0
"""Past the budget, a hinge steepens by up to this. Were it straight, an episode that is over would
gamble for free, and grow a tail so long that no verdict could bound it."""


def share_over(constraint: Constraint) -> float:
    """The share of episodes that pass the budget, where that is at its best."""
    match constraint.measure:
        case CVaR(share):
            return share
        case BestCVaR(share):
            return 1 - share
        case Worst():
            return STEERED_TAIL.share
        case Quantile() if isinstance(constraint, Objective):
            return constraint.allowed
        case _:
            return 0.2


def lightness(constraint: Constraint, losses: Any) -> Any:
    """The tail's mean excess over that of a normal of the same deviation, from 1/4 to 1.

    A policy that stops at its budget cuts off its tail. The deviation then tells of the good
    episodes, and overstates both the noise of the risk and how far a price moves it.
    """
    xp, count = losses.__array_namespace__(), len(losses)
    if not isinstance(steered_as(constraint).measure, CVaR) or count < 4:
        return 1.0
    worst = min(max(round(share_over(constraint) * count), 20), count // 2)
    ordered, edge = xp.sort(losses), NormalDist().inv_cdf(1 - worst / count)
    normal = (NormalDist().pdf(edge) * count / worst - edge) * losses.std()
    return ((ordered[-worst:].mean() - ordered[-worst - 1]) / (normal + 1e-30)).clip(0.25, 1)


def steered_as(constraint: Constraint) -> Constraint:
    """The worst episode is too noisy to steer by. Under a limit of 0, their share is counted."""
    if is_hard_zero(constraint):
        return replace(constraint, measure=Chance(0.0))
    return replace(constraint, measure=STEERED_TAIL) if is_hard(constraint) else constraint


def slopes(constraint: Constraint) -> tuple[float, float]:
    """ψ's slope before the budget, and after it."""
    match measure := constraint.measure:
        case Mean():
            return 1, 1
        case BestCVaR() | CVaR() | Wang() | Cpw():
            share = min(max(share_over(constraint), 1e-6), 1 - 1e-6)
            above = float(measure.distort(np.array(share)))
            weights = (1 - above) / (1 - share), above / share
            return weights[0] / max(weights), weights[1] / max(weights)
        case Worst():
            return 0, 1
        case _:
            return 0, 0.25


def is_soft(goal: Constraint) -> bool:
    """Whether its hinge is rounded off, as `learn.constraints.objective` explains."""
    return isinstance(goal, Objective) and isinstance(goal.measure, CVaR)


def free_budget(goal: Constraint, losses: Any, progress: Any) -> Any:
    """That of an objective: its value at risk."""
    if is_soft(goal):
        return soft_at_risk(losses, share_over(goal), softness(losses, progress))
    return jnp.quantile(losses, 1 - share_over(goal))


def has_shape_of(new: Constraint, old: Constraint) -> bool:
    """Whether a critic that has learnt the charges of one has learnt those of the other."""
    kinds = {type(new.measure), type(old.measure)}
    alike = len(kinds) == 1 or kinds == {CVaR, Worst}
    return alike and (new.total, new.sign) == (old.total, old.sign)


def is_charged_at_the_end(constraint: Constraint) -> bool:
    """Its loss on the way says nothing yet, so ψ is charged once, and is not discounted."""
    return is_earned(constraint) or constraint.total.kind == "last"


def follows_steps(constraint: Constraint) -> bool:
    """Whether the cost to come is about as large as a discounted sum of the loss's steps."""
    return constraint.total.kind == "sum" and not is_charged_at_the_end(constraint)


def psi(
    memory: Priced,
    excess: Float[Array, "*batch constraints"],
    units: Array,
    floor: float,
    width: Any = None,
) -> Float[Array, "*batch constraints"]:
    """floor·x + (1 − floor)·ψ(x), in the critic's units.

    A discounted critic does not see the end of a long episode, so the plain cost stands in for the
    chance that the budget runs out later. `width` is that of an objective's soft hinge.
    """
    constraints, x = memory.constraints, excess / units
    below, above = np.array([*map(slopes, constraints)], np.float32).reshape(-1, 2).T
    jumps = JUMP * np.array([c.counts_episodes for c in constraints], np.float32)
    floors = floor * np.array([*map(follows_steps, constraints)], np.float32)
    shaped = jnp.where(x > 0, above, below) * x + jumps * memory.is_over(excess)
    limits = np.array([not isinstance(c, Objective) for c in constraints], bool)
    bends = BEND * limits * (above > below) * (jumps == 0) * np.maximum(1 - 2 * floors, 0)
    shaped += bends * jnp.maximum(x, 0) ** 2 / (jnp.abs(x) + 2)
    if width is not None:
        shaped = shaped.at[..., -1].set(soft_hinge(x[..., -1], width / units[-1]))
    return x * floors + shaped * (1 - floors)
