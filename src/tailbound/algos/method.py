"""What the training loop asks of a method."""

from typing import Any, ClassVar, Protocol, Self, runtime_checkable

from jaxtyping import Array, PRNGKeyArray

from tailbound.learn.problem import Aims, Problem
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment

Metrics = dict[str, Array]


@runtime_checkable
class Method(Protocol):
    """`init` and `update` are pure and get compiled. The state is a pytree of arrays."""

    name: ClassVar[str]
    summary: ClassVar[str]

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        """The constraints that it will hold in place of these. The verdict judges the originals."""
        ...

    def filled(self, problem: Problem) -> Self:
        """The same settings, with each default worked out."""
        ...

    def init(self, problem: Problem, key: PRNGKeyArray) -> Any: ...

    def update(
        self,
        problem: Problem,
        state: Any,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[Any, Metrics]:
        """Learn from one segment. `progress` is the share of training done."""
        ...

    def policy(self, state: Any) -> Policy: ...


def multiplier_metrics(problem: Problem, multipliers: list[Array]) -> Metrics:
    pairs = zip(problem.constraints, multipliers, strict=True)
    return {f"multiplier of {constraint}": value for constraint, value in pairs}
