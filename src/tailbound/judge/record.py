"""A breach that a policy has on record, held against a later verdict that forbids any."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tailbound.judge.verdict import Verdict
from tailbound.policy.origin import Histories
from tailbound.risk.check import Check, means_never
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import Worst
from tailbound.text import figure


def with_record(
    verdict: Verdict, constraints: Sequence[Constraint], record: Histories, same_task: bool
) -> Verdict:
    """One episode refutes a "never". If it may have been of another task, it only leaves doubt."""

    def held(constraint: Constraint, check: Check) -> Check:
        seen = dict(record).get(constraint.total.name)
        if seen is None or check.status == "violated" or not means_never(constraint, seen):
            return check
        worst = constraint.sign * seen.recent_worst(constraint.sign)
        if constraint.losses(np.array(worst)) <= constraint.threshold:
            return check
        what = f"had a {constraint.total.name} of {figure(worst, constraint.level)}"
        reason = f"but this very policy {what} in an earlier episode, which is on its record"
        check = replace(check, episodes_needed=None)
        if not same_task:
            return replace(check, status="undecided", reason=f"{reason}, perhaps of this task")
        estimate = worst if isinstance(constraint.measure, Worst) else check.estimate
        return replace(check, status="violated", estimate=estimate, reason=reason)

    return replace(verdict, checks=tuple(map(held, constraints, verdict.checks, strict=True)))
