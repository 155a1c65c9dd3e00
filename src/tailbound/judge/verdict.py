"""A statement about one policy, from episodes that played no part in making it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from tailbound.judge.wording import (
    INDENT,
    describe_baseline,
    describe_check,
    describe_difference,
    describe_episodes,
    describe_objective,
    describe_ranges,
    describe_winner,
)
from tailbound.risk.check import Check, check
from tailbound.risk.constraint import MEAN_RETURN, Constraint, Objective, limits_of, objective_of
from tailbound.risk.history import History
from tailbound.risk.objective import Estimate, advantage, difference, estimated
from tailbound.risk.totals import Total
from tailbound.rollout.segment import Episodes

Status = Literal["violated", "undecided", "met", "unconstrained"]
"""The worst first."""


def worst_status(statuses: Iterable[str]) -> Status:
    present = {*statuses, "unconstrained"}
    return next(status for status in get_args(Status) if status in present)


@dataclass(frozen=True, eq=False)
class Verdict:
    """`str()` says it in words."""

    checks: tuple[Check, ...]
    totals: dict[str, NDArray[np.float64]] = field(repr=False)
    """One number an episode, for "return" and for each total of a constraint or the objective."""
    notes: tuple[str, ...] = ()
    """What training can add: why a limit was broken, and the method's own remarks."""
    goal: Objective = field(default=MEAN_RETURN, repr=False)
    seeds: NDArray[np.int64] | None = field(default=None, repr=False)
    """The seed that `reset` got for each episode, or its number if it got none of its own."""
    randomise: Mapping[str, Any] = field(default_factory=dict)
    """The range of each disturbance that was drawn anew for each episode."""
    baseline: "Comparison | None" = None

    @cached_property
    def objective(self) -> Estimate:
        return estimated(self.goal, self.totals[self.goal.total.name])

    @property
    def status(self) -> Status:
        return worst_status(check.status for check in self.checks)

    @property
    def episodes(self) -> int:
        return len(self.totals["return"])

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.totals["return"]))

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "episodes": self.episodes,
            "mean_return": self.mean_return,
            "objective": asdict(self.objective),
            "checks": [asdict(check) for check in self.checks],
            "notes": list(self.notes),
            **({"randomise": dict(self.randomise)} if self.randomise else {}),
            **({"baseline": self.baseline.to_json()} if self.baseline else {}),
        }

    def __str__(self) -> str:
        paragraphs = [describe_check(check, self.episodes) for check in self.checks]
        unconstrained = f"UNCONSTRAINED  ({self.episodes:,} fresh episodes)"
        lines = [*(paragraphs or [unconstrained]), describe_episodes(self.totals)]
        further = [describe_objective(self.objective)] * (self.goal != MEAN_RETURN)
        further += [describe_ranges(self.randomise)] * bool(self.randomise)
        further += self.baseline.lines() if self.baseline else []
        return "\n".join([*lines, *(INDENT + line for line in (*further, *self.notes))])


@dataclass(frozen=True, eq=False)
class Comparison:
    """A policy beside a baseline, on the same seeds. Each difference is ours less its."""

    name: str
    verdict: Verdict
    """The baseline's own."""
    difference: Estimate
    """That in the mean return."""
    objective_difference: Estimate
    better: Literal["policy", "baseline"] | None
    """Which of the two keeps the limits and is shown to be better, or is alone in keeping them."""

    def to_json(self) -> dict[str, Any]:
        gaps = {name: asdict(vars(self)[name]) for name in ("difference", "objective_difference")}
        return {"name": self.name, **self.verdict.to_json(), **gaps, "better": self.better}

    def lines(self) -> list[str]:
        theirs, gaps = self.verdict, dict.fromkeys([self.difference, self.objective_difference])
        figures = (theirs.status, theirs.mean_return, theirs.objective, theirs.checks)
        return [
            describe_baseline(self.name, *figures, theirs.episodes),
            *map(describe_difference, gaps),
            describe_winner(self.better, theirs.status),
        ]


def compared(ours: Verdict, theirs: Verdict, name: str) -> Comparison:
    """The baseline may have played only the first of our episodes."""

    def gap(objective: Objective) -> Estimate:
        total = objective.total.name
        return difference(objective, ours.totals[total][: theirs.episodes], theirs.totals[total])

    lead = advantage(ours.goal, of_goal := gap(ours.goal))
    keeps = [verdict.status in ("met", "unconstrained") for verdict in (ours, theirs)]
    better: Any = None
    if keeps[0] and (lead > 0 or theirs.status == "violated"):
        better = "policy"
    elif keeps[1] and (lead < 0 or ours.status == "violated"):
        better = "baseline"
    return Comparison(name, theirs, gap(MEAN_RETURN), of_goal, better)


def judge(
    goals: Sequence[Constraint],
    totals: tuple[Total, ...],
    played: Episodes,
    histories: Mapping[Total, History],
    seed: int,
) -> Verdict:
    """`histories` is what was seen before these episodes, whose columns follow `totals`."""
    own, constraints = played.histories(totals), limits_of(goals)
    columns = dict(zip(totals, played.totals.T.copy(), strict=True))
    checks = (
        check(
            c,
            columns[c.total],
            own[c.total] | histories.get(c.total, History()),
            seed,
            len(constraints),
        )
        for c in constraints
    )
    named = {total.name: column for total, column in columns.items()}
    seeds = np.arange(len(played.totals)) if played.seeds is None else played.seeds
    return Verdict(tuple(checks), named, goal=objective_of(goals), seeds=seeds)
