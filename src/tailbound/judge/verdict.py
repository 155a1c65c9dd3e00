"""A statement about one policy, from episodes that played no part in making it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from tailbound.judge.wording import INDENT, describe_check, describe_episodes
from tailbound.risk.check import Check, check
from tailbound.risk.constraint import Constraint
from tailbound.risk.history import History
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
    """One number an episode, for "return" and for each constrained total."""
    notes: tuple[str, ...] = ()
    """What training can add: why a limit was broken, and the method's own remarks."""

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
            "checks": [asdict(check) for check in self.checks],
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        paragraphs = [describe_check(check, self.episodes) for check in self.checks]
        unconstrained = f"UNCONSTRAINED  ({self.episodes:,} fresh episodes)"
        lines = [*(paragraphs or [unconstrained]), describe_episodes(self.totals)]
        return "\n".join([*lines, *(INDENT + note for note in self.notes)])


def judge(
    constraints: Sequence[Constraint],
    totals: tuple[Total, ...],
    played: Episodes,
    histories: Mapping[Total, History],
    seed: int,
) -> Verdict:
    """`histories` is what was seen before these episodes, whose columns follow `totals`."""
    own = played.histories(totals)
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
    return Verdict(tuple(checks), {total.name: column for total, column in columns.items()})
