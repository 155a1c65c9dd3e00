"""The limits that training aims at: far enough inside the user's that the verdict will pass."""

import numpy as np

from tailbound.learn.constraints.hard import STEERED_TAIL, reach
from tailbound.learn.constraints.penalty import stops_on
from tailbound.learn.constraints.window import TOLERANCE
from tailbound.learn.problem import TIGHTEN_FROM
from tailbound.risk.check import means_never
from tailbound.risk.constraint import Constraint, Objective, is_hard
from tailbound.risk.forecast import NOISE_MARGIN, forecast
from tailbound.risk.history import History
from tailbound.risk.measures import CVaR, Floats, risk_of

WAIT_UNTIL = 0.75
"""How long a tail that has begun to gather on the limit is given to settle there."""
STEERING = 0.01
"""How closely the multiplier can hold a risk: 1% of the limit, or a tenth of the totals' spread."""
STEERING_SEVERAL = 0.03
"""Multipliers disturb each other, and a candidate must keep every limit at once."""
FEWEST_EPISODES = 30


def aim(
    constraint: Constraint,
    totals: Floats,
    history: History,
    episodes: int,
    progress: float,
    among: int = 1,
) -> tuple[float, bool]:
    """The limit to aim at, and whether the tail sits exactly on it, from the latest `totals`.

    With costs in whole units the best policy often spends exactly its budget, and any aim under
    the limit loses a whole unit. So the aim is the limit itself at first, and stays there if
    the tail has settled on it.
    """
    limit = constraint.allowed
    if (
        progress < TIGHTEN_FROM
        or len(totals) < FEWEST_EPISODES
        or isinstance(constraint, Objective)
    ):
        return limit, False
    if is_hard(constraint):
        return limit - _capped(reach(constraint, totals), constraint, history), False
    if means_never(constraint, history):
        return limit, False
    if isinstance(constraint.measure, CVaR):
        losses = constraint.losses(totals, tolerance=TOLERANCE)
        if np.quantile(losses, 1 - constraint.measure.share, method="inverted_cdf") == limit:
            return limit, True
        if progress < WAIT_UNTIL and stops_on(losses, limit):
            return limit, False
    outlook = forecast(constraint, totals, history, episodes)
    margin = outlook.upper - outlook.risk + NOISE_MARGIN * outlook.noise
    scores = constraint.scores(constraint.losses(totals))
    steering = STEERING if among == 1 else STEERING_SEVERAL
    margin = max(margin, steering * min(abs(limit), 10 * float(scores.std())))
    return limit - _capped(margin, constraint, history), False


def past_its_aim(constraint: Constraint, totals: Floats, aimed: float) -> float:
    """A hard limit's aim is for the tail that steers it, and not for the worst episode."""
    risk = constraint.risk(totals, TOLERANCE)
    if not is_hard(constraint):
        return risk - aimed
    tail = risk_of(STEERED_TAIL, constraint.losses(totals, tolerance=TOLERANCE))
    return max(tail - aimed, risk - constraint.allowed)


def _capped(margin: float, constraint: Constraint, history: History) -> float:
    """A risk of zero is met only by doing nothing."""
    floored = constraint.counts_episodes or history.never_negative(constraint.sign)
    return min(margin, max(0.75 * constraint.allowed, 0)) if floored else margin
