"""The test of one constraint on a sample of totals. `docs/constraints.md` gives the rules."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tailbound.risk import bounds
from tailbound.risk.constraint import Constraint
from tailbound.risk.history import History
from tailbound.risk.measures import BestCVaR, CVaR, Floats, Mean, Quantile, Worst, risk_of
from tailbound.risk.tail import past_the_worst

Status = Literal["met", "violated", "undecided"]

FEWEST_FOR_BOUNDS = 30
FEWEST_IN_TAIL = 10
FEWEST_FOR_NEVER = 300
ALLOWANCE = 0.01
MOST_SUGGESTED = 10**8
INSTEAD = (
    "limit a quantile or a probability instead, or cap the total where episodes reach it. If few "
    "episodes are in that tail, more of them may show it to be lighter"
)
UNBOUNDED = f"the worst episodes tail off so slowly that this measure may be infinite; {INSTEAD}"
TOO_HEAVY = (
    "the worst episodes tail off so slowly that far worse ones, too rare to have been seen, "
    f"could break the limit; {INSTEAD}"
)


@dataclass(frozen=True)
class Check:
    """One constraint's result, in the units of its limit. A bound is None where there is none."""

    constraint: str
    status: Status
    estimate: float
    lower: float | None
    upper: float | None
    limit: float
    share_over: float
    """The share of episodes whose total is past the limit (for `prob`, past its threshold)."""
    worst: float
    """The total of the worst episode."""
    by_allowance: bool
    """Met to within 1%, by a policy that spends exactly its budget."""
    episodes_needed: int | None
    """If undecided, a number of episodes that would probably settle it."""
    reason: str | None = None
    """Why the status is not what these episodes' bounds alone would give, and what to do."""


class _Finding(NamedTuple):
    """A result in units of the loss."""

    status: Status
    lower: float | None = None
    upper: float | None = None
    needed: float | None = None
    by_allowance: bool = False
    reason: str | None = None


def check(
    constraint: Constraint, totals: Floats, history: History, seed: int = 0, among: int = 1
) -> Check:
    """Judge `totals`. `history` must cover their own steps too; `among` counts the constraints."""
    losses = np.sort(constraint.losses(totals))
    over = int(np.sum(losses > constraint.threshold))
    found = _find(constraint, losses, over, history, seed, bounds.ALPHA / among)
    lower, upper = found.lower, found.upper
    if not constraint.is_ceiling:
        lower, upper = (None if bound is None else 0.0 - bound for bound in (upper, lower))
    return Check(
        constraint=str(constraint),
        status=found.status,
        estimate=constraint.estimate(totals),
        lower=lower,
        upper=upper,
        limit=constraint.limit,
        share_over=over / len(losses),
        worst=float(constraint.sign * losses[-1]) + 0.0,
        by_allowance=found.by_allowance,
        episodes_needed=_rounded_up(found.needed) if found.status == "undecided" else None,
        reason=found.reason,
    )


def means_never(constraint: Constraint, history: History) -> bool:
    """Whether a single episode over the threshold breaks the constraint."""
    if isinstance(constraint.measure, Worst):
        return True
    if constraint.allowed != 0 or isinstance(constraint.measure, BestCVaR):
        return False
    return constraint.counts_episodes or history.never_negative(constraint.sign)


def fewest_episodes(constraint: Constraint) -> int:
    """With fewer, no sample could be "met"."""
    if isinstance(constraint.measure, Worst) or constraint.allowed == 0:
        return FEWEST_FOR_NEVER
    if constraint.counts_episodes:
        return math.ceil(math.log(bounds.ALPHA) / math.log1p(-min(constraint.allowed, 0.5)))
    return _fewest_for_bootstrap(constraint)


def _fewest_for_bootstrap(constraint: Constraint) -> int:
    share = constraint.measure.share if isinstance(constraint.measure, CVaR) else 1
    return max(FEWEST_FOR_BOUNDS, math.ceil(round(FEWEST_IN_TAIL / share, 6)))


def passing_level(limit: float, worst_loss: float) -> float:
    """The most that an upper bound may be: 1% more when the worst episode is on the limit."""
    return limit + ALLOWANCE * abs(limit) if worst_loss == limit else limit


def _find(
    constraint: Constraint, losses: Floats, over: int, history: History, seed: int, alpha: float
) -> _Finding:
    n, limit = len(losses), constraint.allowed
    if means_never(constraint, history):
        status = "violated" if over else "met" if n >= FEWEST_FOR_NEVER else "undecided"
        lower = float(losses[-1]) if isinstance(constraint.measure, Worst) else None
        return _Finding(status, lower, needed=FEWEST_FOR_NEVER)
    if isinstance(constraint.measure, Quantile):
        return _by_counting(over, n, limit, alpha)._replace(
            lower=bounds.quantile_lower(losses, limit, alpha),
            upper=bounds.quantile_upper(losses, limit),
        )
    if constraint.counts_episodes:
        return _by_counting(over, n, limit, alpha)
    if isinstance(constraint.measure, Mean) and _is_flag(constraint.sign * losses, history):
        good = min(0, constraint.sign)  # the losses of a 0/1 total are 0 and 1, or -1 and 0
        return _by_counting(int(np.sum(losses > good)), n, limit, alpha, offset=good)
    return _by_bootstrap(constraint, losses, history, seed, alpha)


def _is_flag(totals: Floats, history: History) -> bool:
    in_range = history.lowest_step >= 0 and history.step == 1 and history.highest_total <= 1
    return in_range and bool(np.isin(totals, (0.0, 1.0)).all())


def _by_counting(count: int, n: int, limit: float, alpha: float, offset: float = 0.0) -> _Finding:
    def with_more(factor: float) -> _Finding:
        lower = offset + bounds.chance_lower(count * factor, n * factor, alpha)
        upper = offset + bounds.chance_upper(count * factor, n * factor)
        return _Finding(_status(lower, upper, limit), lower, upper)

    settling = (2**k for k in range(1, 28) if with_more(2**k).status != "undecided")
    # Twice what would just settle it, since the next sample will not be this one.
    return with_more(1)._replace(needed=2 * n * next(settling, math.inf))


def _by_bootstrap(
    constraint: Constraint, losses: Floats, history: History, seed: int, alpha: float
) -> _Finding:
    measure, limit, n = constraint.distortion, constraint.allowed, len(losses)
    fewest = _fewest_for_bootstrap(constraint)
    if n < FEWEST_FOR_BOUNDS:
        return _Finding("undecided", needed=fewest)

    worse = bounds.worse_than_seen(losses, history.step, history.recent_worst(constraint.sign))
    better = bounds.better_than_seen(losses, history.step, history.never_negative(constraint.sign))
    heavy = past_the_worst(measure, losses, n)
    upper = math.inf
    if heavy < math.inf:
        pseudo = np.array([max(worse, heavy)])
        upper = float(bounds.distortion_upper(measure, losses, pseudo, seed)[0])
    lower = bounds.distortion_lower(measure, losses, better, seed, alpha)
    passing = passing_level(limit, losses[-1])
    status = _status(lower, upper, passing)
    if status == "met":
        enough = n >= fewest
        return _Finding(
            "met" if enough else "undecided", lower, upper, fewest, enough and upper > limit
        )

    risk = risk_of(measure, losses)
    if heavy == math.inf:
        return _Finding(status, lower, reason=UNBOUNDED if status == "undecided" else None)
    if heavy > worse and risk <= passing:
        # Such a bound closes in far more slowly than 1/√n, so no number of episodes is suggested.
        return _Finding(status, lower, upper, reason=TOO_HEAVY)
    width, gap = (upper - risk if risk <= passing else risk - lower), abs(passing - risk)
    # A bound closes in as 1/√n, or as 1/n where only the pseudo-episode holds it open.
    power = 1 if risk == losses[-1] else 2
    needed = max(fewest, 2 * n * min(width / gap, MOST_SUGGESTED) ** power) if gap else None
    return _Finding(status, lower, upper, needed)


def _status(lower: float, upper: float, limit: float) -> Status:
    return "met" if upper <= limit else "violated" if lower > limit else "undecided"


def _rounded_up(needed: float | None) -> int | None:
    if needed is None or needed > MOST_SUGGESTED:
        return None
    unit = 10 ** max(0, math.floor(math.log10(needed)) - 1)
    return math.ceil(needed / unit) * unit
