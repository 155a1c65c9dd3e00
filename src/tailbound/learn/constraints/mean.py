"""The usual Lagrangian rule, which can limit only a mean."""

from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array

from tailbound.learn.constraints.multipliers import Gains, PidMultiplier, relative_error
from tailbound.learn.constraints.rule import ConstraintRule, Totals, Whole
from tailbound.learn.constraints.window import Window, losses_of
from tailbound.learn.problem import Aims
from tailbound.rollout.segment import Segment


class MeanState(NamedTuple):
    window: Window
    multiplier: PidMultiplier


@dataclass(frozen=True)
class MeanRule(ConstraintRule):
    """The step cost is the plain one, and λ follows the mean of the latest episodes."""

    gains: Gains
    warm_up: float

    def init(self) -> list[MeanState]:
        windows = (Window.init(self.problem, c) for c in self.problem.constraints)
        return [MeanState(window, PidMultiplier.init()) for window in windows]

    def observe(
        self, state: list[MeanState], segment: Segment, aims: Aims, progress: Array
    ) -> list[MeanState]:
        following, started = [], progress >= self.warm_up
        for i, constraint in enumerate(self.problem.constraints):
            window, replaced = state[i].window.following(self.problem, constraint, segment)
            error = relative_error(window.risk(constraint), aims.limits[i]) * window.full
            multiplier = state[i].multiplier.updated(self.gains, error, replaced, started)
            following.append(MeanState(window, multiplier))
        return following

    def costs(
        self, state: list[MeanState], before: Totals, after: Totals, whole: Whole, progress: Array
    ) -> list[Array]:
        p = self.problem
        return [losses_of(p, c, after) - losses_of(p, c, before) for c in p.constraints]

    def multipliers(self, state: list[MeanState]) -> list[Array]:
        return [each.multiplier.value for each in state]
