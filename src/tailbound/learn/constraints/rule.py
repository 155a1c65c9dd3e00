"""The part of a method that holds its constraints, whatever step then moves the policy."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Array, Bool, Float

from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.risk.constraint import Objective
from tailbound.rollout.segment import Segment

Totals = Float[Array, "*batch totals"]
Whole = Bool[Array, "*batch"]


@dataclass(frozen=True)
class ConstraintRule:
    """Gives each of the problem's constraints a step cost and a multiplier, from a state of arrays.

    This base has neither, and so is the rule of a problem with no constraint.
    """

    problem: Problem

    def init(self) -> Any:
        return ()

    def observe(self, state: Any, segment: Segment, aims: Aims, progress: Array) -> Any:
        """The state after the episodes that ended in this segment."""
        return state

    def costs(
        self, state: Any, before: Totals, after: Totals, whole: Whole, progress: Array
    ) -> list[Array]:
        """It takes totals and not a segment, so a replay buffer can price old transitions anew."""
        return []

    def costs_in(self, state: Any, segment: Segment, progress: Array) -> list[Array]:
        """Those of `costs`, unless the rule must also know the time."""
        return self.costs(state, segment.before.totals[:-1], segment.after, segment.whole, progress)

    def multipliers(self, state: Any) -> list[Array]:
        return []

    def excesses(self, state: Any) -> list[Array]:
        """For a step that holds the limits itself: see `Batch.excesses`."""
        return []

    @property
    def undiscounted(self) -> list[bool]:
        return [False] * len(self.problem.constraints)

    def pace(self, state: Any, after: Totals) -> Array | float:
        """A factor for the actor's rate on a batch with these totals."""
        return 1.0

    def noise_is_margin(self, state: Any) -> Array | None:
        """Whether a limit has only the action noise to keep the policy away. None if none can."""
        return None

    def metrics(self, state: Any) -> Metrics:
        return multiplier_metrics(self.problem, self.multipliers(state))


def multiplier_metrics(problem: Problem, multipliers: list[Array]) -> Metrics:
    pairs = zip(problem.constraints, multipliers, strict=True)
    return {f"multiplier of {c}": value for c, value in pairs if not isinstance(c, Objective)}
