"""A verdict at each level of a disturbance, and its record in a run's folder."""

import hashlib
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from tailbound.judge.evaluate import open_judge, verdict_on
from tailbound.judge.tasks import origin_of
from tailbound.judge.verdict import Verdict, worst_status
from tailbound.policy.policy import Policy
from tailbound.risk.check import Check
from tailbound.risk.constraint import PLAIN_RISK, Constraint
from tailbound.risk.grammar import parse
from tailbound.robustness.disturbances import Case, meaning_of
from tailbound.rollout.graphs import plays_in_batches
from tailbound.rollout.seeds import Seeds
from tailbound.runs.files import FORMAT_2, damaged, require_known_format, write_json
from tailbound.text import Say, aligned, figure, number

FOLDER = "stress"


@dataclass(frozen=True)
class Level:
    level: float
    status: str
    mean_return: float
    risks: tuple[float, ...]
    """One for each constraint. With none, it is the average return of the worst 10% of episodes."""
    checks: tuple[Check, ...]

    @classmethod
    def of(cls, level: float, verdict: Verdict) -> "Level":
        risks = [check.estimate for check in verdict.checks]
        risks = risks or [PLAIN_RISK.estimate(verdict.totals["return"])]
        return cls(level, verdict.status, verdict.mean_return, tuple(risks), verdict.checks)


@dataclass(frozen=True)
class Stress:
    """`str()` gives a table."""

    perturb: str
    env: str
    env_kwargs: dict[str, Any]
    horizon: int | None
    episodes: int
    """How many were played at each level."""
    seed: int
    levels: tuple[Level, ...]
    value_range: float | None
    """Undisturbed, over the states that it visited. None for a policy that is not ours."""
    discount: float
    """The γ of that value function."""

    @property
    def status(self) -> str:
        """The worst at any level."""
        return worst_status(level.status for level in self.levels)

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return tuple(parse(check.constraint) for check in self.levels[0].checks)

    def to_json(self) -> dict[str, Any]:
        return {"status": self.status, **asdict(self)}

    def table(self) -> list[list[str]]:
        """The first row is the header."""
        risks = [c.quantity for c in self.constraints or [PLAIN_RISK]]
        limits = [c.limit for c in self.constraints] or [None]
        rows = (
            [
                number(at.level),
                figure(at.mean_return),
                *map(figure, at.risks, limits, strict=False),
                at.status,
            ]
            for at in self.levels
        )
        return [[self.perturb, "return", *risks, "verdict"], *rows]

    def __str__(self) -> str:
        lines = aligned(self.table(), left=[-1])
        reasons = (check.reason for at in self.levels for check in at.checks if check.reason)
        lines += dict.fromkeys(reasons)
        lines.append(f"levels are the {meaning_of(self.perturb)}; {self.episodes:,} episodes each")
        if self.value_range is not None:
            lines.append(
                f"the Value Function Range is about {figure(self.value_range, digits=3)} over "
                f"visited states, at a discount of {self.discount:g}"
            )
        return "\n".join(lines)


def judged(
    agent: Any,
    cases: Sequence[Case],
    constraints: Sequence[Constraint],
    episodes: int,
    seeds: Seeds,
    workers: int | None,
    say: Say,
) -> Iterator[Level]:
    """Every level gets the same seeds, so that the curve shows the disturbance and not luck."""
    origin, ours = origin_of(agent), isinstance(agent, Policy)
    for _, alike in groupby(cases, lambda case: id(case.env_info)):
        together = list(alike)
        batched = ours or plays_in_batches(together[0].agent)
        with open_judge(together[0].env_info, episodes, workers, say, batched) as backend:
            for case in together:
                verdict = verdict_on(
                    backend, case.agent, origin, constraints, episodes, seeds, case.disturbed
                )
                outcome = f"{verdict.status}, return {figure(verdict.mean_return)}"
                say(f"at {number(case.level)}: {outcome}")
                yield Level.of(case.level, verdict)


def save(run: Path, stress: Stress) -> None:
    """The file's name follows from its contents, so that no other is replaced."""
    digest = hashlib.sha256(json.dumps(stress.to_json()).encode()).hexdigest()[:8]
    name = re.sub(r"[^\w-]", "-", stress.perturb)[:50]
    (run / FOLDER).mkdir(exist_ok=True)
    record = {"format": FORMAT_2, "time": time.time(), **asdict(stress)}
    write_json(run / FOLDER / f"{name}-{digest}.json", record)


def load_all(run: Path) -> list[Stress]:
    """The oldest first."""
    timed = [_load(path) for path in (run / FOLDER).glob("*.json")]
    return [stress for _, stress in sorted(timed, key=lambda pair: pair[0])]


def _load(path: Path) -> tuple[float, Stress]:
    def level(fields: dict[str, Any]) -> Level:
        checks = tuple(Check(**check) for check in fields["checks"])
        return Level(**fields | {"risks": tuple(fields["risks"]), "checks": checks})

    try:
        record = json.loads(path.read_bytes())
        require_known_format(path, record.pop("format"))
        when, levels = float(record.pop("time")), tuple(map(level, record.pop("levels")))
        return when, Stress(**record, levels=levels)
    except (AttributeError, KeyError, TypeError, json.JSONDecodeError, UnicodeError) as error:
        raise damaged(path, error) from None
