"""PPO-Lagrangian: the usual method, which can limit only a mean."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tailbound.algos.on_policy import OnPolicy
from tailbound.learn.constraints.mean import MeanRule, means_of, require_settings
from tailbound.learn.constraints.multipliers import GAINS
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning
from tailbound.risk.constraint import Constraint


@dataclass(frozen=True)
class PPOLag(OnPolicy):
    """A stationary policy on A_reward − λ·A_cost (Ray et al., 2019; Stooke et al., 2020).

    Given any other measure, it holds the mean to the same limit.
    """

    name: ClassVar[str] = "ppo-lag"
    summary: ClassVar[str] = "a baseline that limits only the mean, with a plain or PID multiplier"
    two_lanes: ClassVar[bool] = True

    multiplier: Literal["plain", "pid"] = "plain"
    """Gradient ascent on λ, or a PID controller."""
    margin: float | None = None
    """Hold the mean this share of the limit inside it, in the hope that the tail then passes."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require_settings(self.margin, self.multiplier)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return means_of(constraints, self.margin)

    def constraint_rule(self, problem: Problem) -> MeanRule:
        return MeanRule(problem, GAINS[self.multiplier], problem.resolved["warm_up"])
