"""What the training loop asks of a method."""

from abc import ABC, abstractmethod
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

from jaxtyping import Array, PRNGKeyArray

from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem, Schedule
from tailbound.learn.settings import Learning
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment

UNKNOWN_CODE = "unknown"


class Method(ABC):
    """A frozen dataclass of settings, each with a default, that derives from this class.

    `init` and `update` are pure and get compiled. The state is a pytree of arrays.
    """

    name: ClassVar[str]
    summary: ClassVar[str] = ""
    two_lanes: ClassVar[bool] = False
    """Whether to run `update` on several cores at once. It pays if most of its work is `ppo.step`,
    which they share. They all do the rest, so a callback in it would be called by each."""
    learns_while_collecting: ClassVar[bool] = False
    """Whether a segment may come from the policy before the latest update, as a replay's may.
    A Gymnasium environment is then stepped during `update`."""
    follows_aims: ClassVar[bool] = True
    """Whether `update` reads `aims`. If not, they are neither tightened nor logged."""
    remembers: ClassVar[bool] = False
    """Whether it learns from inputs that hold a `history`: see `Problem.sensed`."""
    takes_objectives: ClassVar[bool] = False
    """Whether it can train for another objective than the mean return: see `Problem`."""
    code_digest: ClassVar[str | None]
    """The digest of a user's source files, where those are known. A built-in method has none."""

    def __init_subclass__(cls) -> None:
        own = vars(cls)
        cls.name = own.get("name", cls.__name__)
        built_in = cls.__module__.startswith("tailbound.algos.")
        cls.code_digest = own.get("code_digest", None if built_in else UNKNOWN_CODE)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        """The constraints that it will hold in place of these. The verdict judges the originals."""
        return constraints

    def rollout_schedule(self, problem: Problem) -> Schedule:
        """Other sizes than the defaults that `problem` shows, such as few steps in tiny batches."""
        return Schedule()

    def filled(self, problem: Problem) -> Self:
        """The same settings, with each default worked out. Here, those of any `Learning`."""
        this: Any = self
        own = {field.name: getattr(self, field.name) for field in fields(this)}
        return replace(
            this, **{k: v.filled(problem) for k, v in own.items() if isinstance(v, Learning)}
        )

    @abstractmethod
    def init(self, problem: Problem, key: PRNGKeyArray) -> Any: ...

    @abstractmethod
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

    @abstractmethod
    def policy(self, state: Any) -> Policy: ...

    def notes(
        self, problem: Problem, state: Any, shipped: Policy, key: PRNGKeyArray
    ) -> tuple[str, ...]:
        """Sentences to print beside the verdict. They never change it."""
        return ()
