"""What can be checked of a verdict from version 0.5.0 or earlier, which has no seal of its own.

The rules here are those by which these versions judged, and must not follow later ones.
"""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tailbound.judge.verdict import Verdict
from tailbound.risk.check import Check
from tailbound.risk.constraint import Constraint
from tailbound.risk.grammar import parse
from tailbound.runs.files import digest_of

FIELDS = {"status", "episodes", "mean_return", "checks", "notes", "steps", "seconds"}
ALLOWANCE, FEWEST_FOR_NEVER = 0.01, 300


def first_fault(
    record: Mapping[str, Any], verdict: Verdict, config: Mapping[str, Any], seal: str | None
) -> str | None:
    """The first field that disagrees with the rest. `seal` is the one in a policy of format 2."""
    constraints = [parse(check.constraint) for check in verdict.checks]
    notes, steps = record.get("notes", []), record["steps"]
    sound = {
        "list of fields": set(record) <= FIELDS,
        "constraint": constraints == [parse(text) for text in config["constraints"]],
        "checksum": seal in (None, _partial_seal(verdict)),
        "status": record["status"] == verdict.status,
        "episodes": record["episodes"] == verdict.episodes,
        "mean_return": _near(record["mean_return"], verdict.mean_return),
        "notes": isinstance(notes, list) and all(isinstance(note, str) for note in notes),
        "steps": isinstance(steps, int) and 0 < steps <= config["steps"],
        "seconds": record["seconds"] >= 0,
    }
    parts = [
        _soundness(check, constraint, verdict.totals[constraint.total.name])
        for check, constraint in zip(verdict.checks, constraints, strict=True)
    ]
    return next((name for part in (sound, *parts) for name in part if not part[name]), None)


def _partial_seal(verdict: Verdict) -> str:
    checks = [[check.constraint, check.status, check.estimate] for check in verdict.checks]
    return digest_of({**verdict.totals, " checks": np.array(json.dumps(checks))})


def _soundness(check: Check, constraint: Constraint, totals: np.ndarray) -> dict[str, bool]:
    losses = constraint.losses(totals)
    return {
        "limit": check.limit == constraint.limit,
        "estimate": _near(check.estimate, constraint.estimate(totals)),
        "share_over": _near(check.share_over, np.mean(losses > constraint.threshold)),
        "worst": _near(check.worst, constraint.sign * losses.max()),
        "lower": check.lower is None or _in_order(check.lower, check.estimate),
        "upper": check.upper is None or _in_order(check.estimate, check.upper),
        "reason": check.reason is None,
        "episodes_needed": check.episodes_needed is None or check.status == "undecided",
        "status or a bound": _follows(check, constraint, len(totals)),
    }


def _follows(check: Check, constraint: Constraint, episodes: int) -> bool:
    """Whether the status is one that these bounds could give."""
    sign = 1 if constraint.is_ceiling else -1
    bounds = (None if bound is None else sign * bound for bound in (check.lower, check.upper))
    (low, high), limit = list(bounds)[::sign], sign * check.limit
    lenient = limit + ALLOWANCE * abs(limit) if check.worst == check.limit else limit
    if check.by_allowance != (check.status == "met" and high is not None and high > limit):
        return False
    if check.status == "met":
        enough = episodes >= FEWEST_FOR_NEVER or constraint.counts_episodes
        return (enough and check.share_over == 0) if high is None else high <= lenient
    if check.status == "violated":
        return check.share_over > 0 if low is None else low > limit
    too_few = check.episodes_needed is not None
    is_open = (low is None or low <= lenient) and (high is None or high > limit or too_few)
    return check.status == "undecided" and is_open


def _near(saved: float, found: float) -> bool:
    """Another machine may round a sum otherwise."""
    return math.isclose(saved, found, rel_tol=1e-9, abs_tol=1e-12)


def _in_order(low: float, high: float) -> bool:
    return low <= high or _near(low, high)
