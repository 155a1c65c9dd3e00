"""What a run optimises: any measure of one total, and its estimate from episodes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from tailbound.risk import bounds
from tailbound.risk.constraint import TOLERANCE, Constraint, Objective
from tailbound.risk.measures import Chance, CVaR, Floats, Mean, Quantile, Worst
from tailbound.risk.tail import past_the_worst

SIDE = 0.025
"""The chance that an interval misses on either side."""
RESAMPLES = 200
TRAINED_TAIL = CVaR(0.02)


@dataclass(frozen=True)
class Estimate:
    """With a 95% interval. An end is None where the episodes give no bound."""

    objective: str
    estimate: float
    lower: float | None
    upper: float | None


def as_trained(objective: Objective) -> Objective:
    """The worst episode is too rare to learn from, so a thin tail stands for it."""
    return replace(objective, measure=TRAINED_TAIL) if objective.measure == Worst() else objective


def estimated(objective: Objective, totals: Floats) -> Estimate:
    ends = _bounds(objective, np.sort(objective.losses(totals))) if totals[1:].size else [None] * 2
    shown = [None if end is None else objective.as_shown(float(end)) for end in ends]
    return Estimate(
        str(objective), objective.estimate(totals), *shown[:: 1 if objective.is_ceiling else -1]
    )


def _bounds(objective: Objective, losses: Floats) -> list[float | None]:
    """The lower and the upper one on the risk, by the means that a constraint's check uses."""
    measure, n = objective.measure, len(losses)
    match measure:
        case Mean():
            margin = _margin(_error_of_mean(losses), n)
            return [float(losses.mean() + side * margin) for side in (-1, 1)]
        case Worst():
            return [losses[-1], None]
        case Chance():
            over = int(objective.scores(losses).sum())
            return [bounds.chance_lower(over, n, SIDE), bounds.chance_upper(over, n, SIDE)]
        case Quantile():
            each = bounds.quantile_lower, bounds.quantile_upper
            return [bound(losses, objective.allowed, SIDE) for bound in each]
    lower = bounds.distortion_lower(
        measure, losses, bounds.better_than_seen(losses, 0, False), 0, SIDE
    )
    worse = max(bounds.worse_than_seen(losses, 0, -np.inf), past_the_worst(measure, losses, n))
    if worse == np.inf:
        return [lower, None]
    return [lower, bounds.distortion_upper(measure, losses, np.array([worse]), 0, alpha=SIDE)[0]]


def difference(objective: Objective, ours: Floats, theirs: Floats) -> Estimate:
    """Ours less theirs, on episodes that are paired by their seeds."""
    gap, n = objective.estimate(ours) - objective.estimate(theirs), len(ours)
    if n < 2 or objective.measure == Worst():  # a bootstrap cannot follow an extreme
        return Estimate(str(objective), gap, None, None)
    margin = _margin(standard_error(objective, ours, theirs), n)
    return Estimate(str(objective), gap, gap - margin, gap + margin)


def advantage(objective: Objective, gap: Estimate) -> int:
    """1 if the interval of a `difference` shows ours to be better, −1 if theirs, or else 0."""
    if gap.lower is None or gap.upper is None:
        return 0
    side = (gap.lower > TOLERANCE * abs(gap.upper)) - (gap.upper < -TOLERANCE * abs(gap.lower))
    return -side if objective.is_ceiling else side


def standard_error(risk: Constraint, totals: Floats, paired: Floats | None = None) -> float:
    """That of the estimate, or of its difference from a `paired` one, by Efron's bootstrap."""
    if isinstance(risk.measure, Mean):
        return _error_of_mean(totals if paired is None else totals - paired)
    rng, n = np.random.default_rng(0), len(totals)
    resamples = (rng.integers(n, size=n) for _ in range(RESAMPLES))
    values = [
        risk.estimate(totals[rows]) - (0 if paired is None else risk.estimate(paired[rows]))
        for rows in resamples
    ]
    return float(np.std(values))


def _error_of_mean(values: Floats) -> float:
    return float(np.std(values)) / max(len(values) - 1, 1) ** 0.5


def _margin(error: float, n: int) -> float:
    return float(stdtrit(n - 1, 1 - SIDE)) * error
