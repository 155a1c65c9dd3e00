"""What a run's own numbers point to, where its verdict is poor."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tailbound.judge.choose import Choice
from tailbound.judge.verdict import Verdict
from tailbound.judge.wording import standard_error
from tailbound.risk.constraint import Constraint
from tailbound.runs.job import Job
from tailbound.runs.nevers import held
from tailbound.text import figure

Rows = Sequence[Mapping[str, float]]

PARTS = 10
"""Training is read in so many parts, so that the noise of single rows does not count."""
MOVED = 0.15
"""A change counts if it is this share of the whole range that a curve has covered."""


class Curve(NamedTuple):
    """The median of one metric in each part of training."""

    values: np.ndarray

    @classmethod
    def of(cls, rows: Rows, name: str) -> "Curve | None":
        values = np.array([row.get(name, np.nan) for row in rows])
        values = values[np.isfinite(values)]
        if len(values) < PARTS:
            return None
        return cls(np.array([*map(np.median, np.array_split(values, PARTS))]))

    def still_moves(self, sign: int) -> bool:
        """Whether it moved that way throughout the last third, and by much."""
        late = sign * self.values[-4:]
        return bool((np.diff(late) > 0).all() and np.ptp(late) > MOVED * np.ptp(self.values))

    @property
    def late_change(self) -> str:
        return f"from {figure(self.values[-4], digits=3)} to {figure(self.values[-1], digits=3)}"


def advice(job: Job, rows: Rows, choice: Choice, verdict: Verdict) -> tuple[str, ...]:
    """With none where episodes did not follow their seeds: validation was then no fair sample."""
    if verdict.notes:
        return ()
    each = zip(held(job.constraints, job.nevers), job.constraints, verdict.checks, strict=True)
    broken = [
        (written, check.estimate)
        for trained, written, check in each
        if check.status == "violated" and trained in job.problem.constraints
    ]
    if broken:
        return (_on_a_breach(job, rows, choice, *broken[0]),)
    return tuple(_on_the_return(job, rows, choice, verdict))


def _on_a_breach(job: Job, rows: Rows, choice: Choice, c: Constraint, risk: float) -> str:
    if choice.within_limits and job.envs.held_out:
        return "it was within the limit on the training environment, so the two differ"
    if choice.within_limits:
        count = len(choice.validated.totals)
        return (
            f"it was within the limit on the shorter validation, of {count:,} episodes, which "
            "missed the tail. More --episodes make that longer too"
        )
    safer, curve = -1 if c.is_ceiling else 1, Curve.of(rows, c.quantity)
    if curve and curve.still_moves(safer):
        return (
            f"{c.quantity} was still improving in the last third of training, "
            f"{curve.late_change}. Train for more steps, with --init from this run"
        )
    if curve and (safer * (curve.values - c.limit) >= 0).any():
        best = figure(safer * (safer * curve.values).max(), c.limit, 3)
        return (
            f"{c.quantity} did reach {best} in training, so the limit can be kept. "
            "Train for more steps, or try another seed"
        )
    limit = "the limit" if len(job.constraints) == 1 else "these limits together"
    verb = "minimise" if c.is_ceiling else "maximise"
    return (
        f"{limit} may be out of reach: {figure(risk, c.limit, 3)} is the lowest risk among the "
        "policies that training ended with. Ask for less, or find the least with "
        f'--objective "{verb} {c.quantity}"'
    )


def _on_the_return(job: Job, rows: Rows, choice: Choice, verdict: Verdict) -> Iterator[str]:
    if choice.untrained:
        yield "training did not better the controller of init, so this policy is its imitation"
    elif verdict.baseline and verdict.baseline.better == "baseline" and not job.problem.taught:
        yield "to start from the baseline and improve on it, give it as --init too"
    goal, sign = job.objective, -1 if job.objective.is_ceiling else 1
    curve = Curve.of(rows, goal.quantity if job.problem.has_objective else "return")
    if not curve or choice.untrained or job.envs.parent or job.problem.taught:
        return
    name, first = goal.quantity if job.problem.has_objective else "the return", curve.values[0]
    if curve.still_moves(sign) and job.method.follows_aims:
        yield (
            f"{name} was still improving in the last third of training, {curve.late_change}, so "
            "more steps would gain"
        )
    elif not job.goals and verdict.mean_return <= first + 2 * standard_error(
        verdict.totals["return"]
    ):
        yield (
            f"the return is no better than the {figure(first, digits=3)} of early training. If "
            "random actions seldom find a reward, give a rule that does as --init, or try --repeat"
        )
