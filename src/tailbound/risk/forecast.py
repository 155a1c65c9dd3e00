"""What a test on n fresh episodes would say, judged from the m episodes at hand."""

import math
from typing import NamedTuple

import numpy as np

from tailbound.risk import bounds
from tailbound.risk.check import means_never, passing_level
from tailbound.risk.constraint import Constraint
from tailbound.risk.history import History
from tailbound.risk.measures import Floats, risk_of
from tailbound.risk.tail import past_the_worst

DRAWS = 500  # a forecast only steers, so it can be coarser than a verdict

NOISE_MARGIN = 3
"""How many times its `noise` a forecast must clear the limit by."""


class Forecast(NamedTuple):
    """The risk, in the units of `Constraint.allowed`."""

    risk: float
    upper: float
    """U, the upper bound that the test would give. Where it would give none, U just fails."""
    noise: float
    """h, the part of U − risk that comes from sampling and not from caution."""
    passing: float
    """The most that U may be."""


def forecast(constraint: Constraint, totals: Floats, history: History, n: int) -> Forecast:
    losses = np.sort(constraint.losses(totals))
    scores, limit = constraint.scores(losses), constraint.allowed
    measure = constraint.distortion
    risk = risk_of(measure, scores)
    if means_never(constraint, history):
        # The test fails on its worst episode, which will lie further out than ours.
        return Forecast(risk, risk, bounds.top_spread(scores), limit)
    if constraint.counts_episodes:
        upper = bounds.chance_upper(risk * n, n)
        return Forecast(risk, upper, upper - risk if risk else 0.0, limit)
    cautious = bounds.worse_than_seen(losses, history.step, history.recent_worst(constraint.sign))
    heavy = past_the_worst(measure, losses, n)
    if heavy < math.inf:
        cautious = max(cautious, heavy)
    pseudo = np.array([cautious, losses[-1] + bounds.top_spread(losses)])
    upper, plain = bounds.distortion_upper(measure, losses, pseudo, 0, n / len(losses), DRAWS)
    passing = passing_level(limit, losses[-1])
    if heavy == math.inf:
        # Training takes its aim from U, so U stays finite.
        upper = max(upper, math.nextafter(passing, math.inf))
    return Forecast(risk, float(upper), max(0.0, plain - risk), passing)
