"""What a method is told: the problem once, and its aims at every update."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float

from tailbound.envs.actions import Actions
from tailbound.envs.geometry import Geometry
from tailbound.envs.observations import Observations
from tailbound.policy.fading import Fading
from tailbound.policy.policy import Policy
from tailbound.policy.senses import Senses
from tailbound.risk.constraint import MEAN_RETURN, Constraint, objective_of
from tailbound.risk.totals import Total

TIGHTEN_FROM = 0.5
"""The share of training after which aims lie inside the limits."""


@dataclass(frozen=True)
class Problem:
    observations: Observations
    actions: Actions
    totals: tuple[Total, ...]
    """The columns of a segment's totals."""
    constraints: tuple[Constraint, ...]
    """The constraints that the method said it would train for. If it `takes_objectives`, the last
    may be an `Objective`."""
    horizon: int
    bounded: bool
    """False where episodes may come to last far longer than `horizon`."""
    repeat: int
    slots: int
    segment_length: int
    iterations: int
    cheap_steps: bool
    """Whether a step costs less than learning from it does."""
    parent: Policy | None = None
    """A trained policy to start from."""
    geometry: Geometry | None = None
    cover: tuple[float, float] | None = None
    """Limits that the policy should serve, beside those from half to twice its own."""
    senses: Senses = Senses()
    ends_early: bool = False
    """Whether a trial episode ended before its time limit."""
    taught: bool = False
    """Whether training starts from the likeness of a user's controller."""
    resolved: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """What a setting is unless it was given, from `defaults.settings`. The run saves these."""

    @property
    def has_objective(self) -> bool:
        """Whether the last of `constraints` takes the place of the reward."""
        return objective_of(self.constraints) != MEAN_RETURN

    @property
    def decisions(self) -> float:
        """The horizon, in decisions."""
        return self.horizon / self.repeat

    @property
    def is_short(self) -> bool:
        """Whether any critic can see to the end of an episode, with no discount."""
        return self.bounded and self.decisions <= 100

    @property
    def fading(self) -> Fading:
        return self.senses.fading(self.observations, self.actions, self.repeat)

    @property
    def sensed(self) -> int:
        """How many of a policy's inputs come before those of its memory."""
        return self.observations.size + self.fading.size

    @property
    def batch_size(self) -> int:
        return self.slots * self.segment_length

    @property
    def all_decisions(self) -> int:
        return self.batch_size * self.iterations

    @property
    def episodes_per_iteration(self) -> float:
        return self.batch_size / self.decisions

    def column(self, constraint: Constraint) -> int:
        return self.totals.index(constraint.total)


class Schedule(NamedTuple):
    """The sizes that a method asks for. None leaves one to `defaults`, and the user's own win."""

    steps: int | None = None
    slots: int | None = None
    segment_length: int | None = None
    iterations_in_a_round: int | None = None
    batch_size: int | None = None
    """Decisions in a segment, over however many slots there come to be."""
    dialled: bool = False
    """Validation sets the dial of one policy, and does not choose among several."""


class Aims(NamedTuple):
    """An entry for each of `Problem.constraints`."""

    limits: Float[Array, " constraints"]
    """Tightened so that the verdict will pass, in the units of `Constraint.allowed`."""
    exact: Bool[Array, " constraints"]
    """The tail sits on the limit, so what is left to do is to end all excess over it."""
