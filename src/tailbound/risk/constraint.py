"""A limit on the distribution of one total, and an objective, which is one without its limit."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from types import ModuleType
from typing import Any, Literal, cast

import numpy as np

from tailbound.risk.measures import (
    BestCVaR,
    Chance,
    Cpw,
    CVaR,
    Distortion,
    Floats,
    Mean,
    Quantile,
    Wang,
    Worst,
    risk_of,
)
from tailbound.risk.totals import RETURN, Total
from tailbound.text import number, percent

TOLERANCE = 1e-6


@dataclass(frozen=True)
class Constraint:
    """`str()` gives the one canonical spelling, which parses back to an equal constraint."""

    total: Total
    measure: Distortion | Quantile | Chance
    limit: float
    """As written: a probability for `prob`, and otherwise in units of the total."""
    sign: Literal[1, -1] = 1
    """1 where a high total is bad, -1 where a low one is. A loss is sign × total."""
    bare_level: bool = field(default=False, compare=False)
    """A quantile on the good side that a saved run names by its level, as its columns do."""

    @property
    def level(self) -> float:
        """The total past which an episode counts as over."""
        return self.measure.threshold if isinstance(self.measure, Chance) else self.limit

    @property
    def threshold(self) -> float:
        """That level, as a loss."""
        return self.sign * self.level

    @property
    def distortion(self) -> Distortion:
        """The measure of `scores`: `prob` and `quantile` limit the mean of "is over"."""
        return Mean() if isinstance(self.measure, Quantile | Chance) else self.measure

    @property
    def counts_episodes(self) -> bool:
        return isinstance(self.measure, Quantile | Chance)

    @property
    def allowed(self) -> float:
        """The most that the distortion of `scores` may be."""
        match self.measure:
            case Chance():
                return self.limit
            case Quantile(level):
                return complement(level) if self.sign > 0 else level
            case _:
                return self.threshold

    @property
    def tail_share(self) -> float:
        """The share of episodes on which the risk rests."""
        if isinstance(self.measure, CVaR | BestCVaR):
            return self.measure.share
        return self.allowed if self.counts_episodes and self.allowed > 0 else 1.0

    def losses(self, totals: Any, xp: ModuleType = np, tolerance: float = TOLERANCE) -> Any:
        """Signed totals, with rounding near the threshold undone: 0.1 added 30 times is 3."""
        losses, threshold = self.sign * totals, self.threshold
        return xp.where(abs(losses - threshold) <= tolerance * abs(threshold), threshold, losses)

    def scores(self, losses: Any) -> Any:
        return 1.0 * (losses > self.threshold) if self.counts_episodes else losses

    def risk(self, totals: Floats, tolerance: float = TOLERANCE) -> float:
        """The sample's risk, in the units of `allowed`."""
        return risk_of(self.distortion, self.scores(self.losses(totals, np, tolerance)))

    def estimate(self, totals: Floats) -> float:
        """The left-hand side on a sample, in the units of `limit`."""
        if isinstance(self.measure, Quantile):
            snapped = self.sign * self.losses(totals)
            return float(np.quantile(snapped, self.measure.level, method="inverted_cdf"))
        risk = self.risk(totals)
        return risk if self.counts_episodes else self.sign * risk + 0.0

    @property
    def quantity(self) -> str:
        """The left-hand side, as text."""
        name = self.total.name
        match self.measure:
            case Mean():
                return f"mean({name})"
            case CVaR(share) if share <= 0.5 and complement(complement(share)) == share:
                return f"cvar({name}, {number(complement(share))})"
            case CVaR(share):
                return f"cvar({name}, worst={percent(share)})"
            case BestCVaR(share):
                return f"cvar({name}, best={percent(share)})"
            case Wang(beta):
                return f"wang({name}, {number(beta)})"
            case Cpw(beta):
                return f"cpw({name}, {number(beta)})"
            case Worst():
                return f"{'max' if self.sign > 0 else 'min'}({name})"
            case Quantile(level) if self.allowed > 0.5 and not self.bare_level:
                best = level if self.sign > 0 else complement(level)
                return f"quantile({name}, best={percent(best)})"
            case Quantile(level):
                return f"quantile({name}, {number(level)})"
            case Chance() if self.total.kind == "any":
                return f"prob({self.total.signal})"
            case Chance(threshold):
                return f"prob({name} {'>' if self.sign > 0 else '<'} {number(threshold)})"

    @property
    def is_ceiling(self) -> bool:
        return self.sign > 0 or isinstance(self.measure, Chance)

    def __str__(self) -> str:
        return f"{self.quantity} {'<=' if self.is_ceiling else '>='} {number(self.limit)}"

    def in_words(self) -> str:
        name, level = self.total.name, number(self.level)
        verb, bound = ("may", "at most") if self.sign > 0 else ("must", "at least")
        bound = f"a {name} of {bound} {level}"
        past = f"a {name} {'above' if self.sign > 0 else 'below'} {level}"
        match self.measure:
            case Mean():
                return f"episodes {verb} average {bound}"
            case CVaR(share):
                return f"the worst {percent(share)} of episodes {verb} average {bound}"
            case BestCVaR(share):
                return f"the best {percent(share)} of episodes {verb} average {bound}"
            case Wang(beta):
                return f"weighted by Wang's measure at {beta:g}, episodes {verb} average {bound}"
            case Cpw(beta):
                return f"with probability weighting at {beta:g}, episodes {verb} average {bound}"
            case Worst():
                return f"no episode may have {past}"
            case Chance() if self.total.kind == "any":
                return f"at most {percent(self.allowed)} of episodes may raise {self.total.signal}"
            case Chance() | Quantile():
                return f"at most {percent(self.allowed)} of episodes may have {past}"


@dataclass(frozen=True)
class Objective(Constraint):
    """A risk to make as small as can be. It has no use for `limit`.

    A method gets it as the last of its constraints, so that it is followed and charged as they are.
    """

    sought: bool = False
    """The chance of the event is to be raised. Its risk is then the chance of missing it."""

    @property
    def threshold(self) -> float:
        """An episode that ends right on the level has missed an event that is sought."""
        margin = 0.5 if self.total.kind == "any" else 20 * TOLERANCE * abs(self.level) + 1e-9
        return self.sign * self.level - self.sought * margin

    @property
    def is_ceiling(self) -> bool:
        return super().is_ceiling and not self.sought

    @property
    def quantity(self) -> str:
        event = -self.sign if self.sought else self.sign
        return Constraint(self.total, self.measure, self.limit, cast(Any, event)).quantity

    def as_shown(self, risk: float) -> float:
        """From a loss, or the chance of a bad event, to the quantity as it is written."""
        if isinstance(self.measure, Chance):
            return 1 - risk if self.sought else risk
        return self.sign * risk + 0.0

    def estimate(self, totals: Floats) -> float:
        return 1 - super().estimate(totals) if self.sought else super().estimate(totals)

    def merit(self, totals: Floats) -> float:
        """The estimate, signed so that high is good."""
        return -self.estimate(totals) if self.is_ceiling else self.estimate(totals)

    def __str__(self) -> str:
        return f"{'minimise' if self.is_ceiling else 'maximise'} {self.quantity}"

    def in_words(self) -> str:
        return f"{self.quantity} is to be as {'low' if self.is_ceiling else 'high'} as it can be"


MEAN_RETURN = Objective(RETURN, Mean(), 0.0, -1)
"""The default. Every method trains for it, so it is never among their constraints."""


def limits_of(goals: Iterable[Constraint]) -> tuple[Constraint, ...]:
    return tuple(goal for goal in goals if not isinstance(goal, Objective))


def objective_of(goals: Iterable[Constraint]) -> Objective:
    return next((goal for goal in goals if isinstance(goal, Objective)), MEAN_RETURN)


def goals_of(constraints: Iterable[Constraint], objective: Objective) -> tuple[Constraint, ...]:
    """The constraints, and then the objective unless it is the default."""
    return (*constraints, *[objective] * (objective != MEAN_RETURN))


PLAIN_RISK = Constraint(RETURN, CVaR(0.1), 0.0, -1)
"""cvar(return, 0.9), which stands as the risk where there is no constraint. Its limit is unused."""


def totals_of(constraints: Iterable[Constraint]) -> tuple[Total, ...]:
    """The return, then each constrained total once."""
    return tuple(dict.fromkeys([RETURN, *(constraint.total for constraint in constraints)]))


def complement(share: float) -> float:
    """1 − share in decimal, so that level 0.9 is exactly the worst 10%."""
    return float(1 - Decimal(repr(share)))


def is_hard(constraint: Constraint) -> bool:
    """A `max` or a `min`, or a flag that may never be raised, which has no such spelling."""
    never_raised = constraint.total.kind == "any" and constraint.allowed == 0
    hard = never_raised or isinstance(constraint.measure, Worst)
    return hard and not isinstance(constraint, Objective)


def is_hard_zero(constraint: Constraint) -> bool:
    return is_hard(constraint) and not constraint.threshold


def as_hard(constraint: Constraint) -> Constraint:
    """The limit that no episode may pass this one's level."""
    if constraint.total.kind == "any":
        return replace(constraint, limit=0.0)
    return replace(constraint, measure=Worst(), limit=constraint.level)


def has_hard_limit(constraints: Iterable[Constraint]) -> bool:
    return any(map(is_hard, constraints))
