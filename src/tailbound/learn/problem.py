"""What a method is told: the problem once, and its aims at every update."""

from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array, Bool, Float

from tailbound.envs.actions import Actions
from tailbound.envs.geometry import Geometry
from tailbound.envs.observations import Observations
from tailbound.envs.tasks import Preset
from tailbound.learn.constraints.multipliers import FIRST
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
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
    """Those that the method said it would train for."""
    horizon: int
    bounded: bool
    """False where episodes may come to last far longer than `horizon`."""
    repeat: int
    slots: int
    segment_length: int
    iterations: int
    preset: Preset
    """Settings that are known to suit the task. A user's own environment has the bare defaults."""
    cheap_steps: bool
    """Whether a step costs less than learning from it does."""
    parent: Policy | None = None
    """A trained policy to start from."""
    geometry: Geometry | None = None

    @property
    def decisions(self) -> float:
        """The horizon, in decisions."""
        return self.horizon / self.repeat

    @property
    def all_decisions(self) -> int:
        """Of the whole run."""
        return self.slots * self.segment_length * self.iterations

    @property
    def episodes_per_iteration(self) -> float:
        return self.slots * self.segment_length / self.decisions

    @property
    def warm_up(self) -> float:
        """The share of training with no penalty, without which a hard reward is never found.

        A short run needs a larger share. A trained parent needs none, and would lose its caution.
        """
        if self.preset.warm_up is not None:
            return self.preset.warm_up
        return 0.0 if self.parent else 0.05 if self.cheap_steps else 0.15

    @property
    def first_multiplier(self) -> float:
        return self.preset.first_multiplier or FIRST

    def column(self, constraint: Constraint) -> int:
        return self.totals.index(constraint.total)


class Aims(NamedTuple):
    """An entry for each of `Problem.constraints`."""

    limits: Float[Array, " constraints"]
    """Tightened so that the verdict will pass, in the units of `Constraint.allowed`."""
    exact: Bool[Array, " constraints"]
    """The tail sits on the limit, so what is left to do is to end all excess over it."""
