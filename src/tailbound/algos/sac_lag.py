"""SAC-Lagrangian: the usual off-policy method, which can limit only a mean."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tailbound.algos.off_policy import OffPolicy
from tailbound.learn.constraints.mean import MeanRule, means_of, require_settings
from tailbound.learn.constraints.multipliers import GAINS
from tailbound.learn.off_policy.action_values import MeanCritic
from tailbound.learn.problem import Problem
from tailbound.risk.constraint import Constraint


@dataclass(frozen=True)
class SACLag(OffPolicy):
    """SAC on (Q_reward − λ·Q_cost)/(1 + λ) (Ray et al., 2019; Ha et al., 2020).

    λ follows the cost of the latest episodes, and not Q_cost, so the limit that it holds is the
    undiscounted one. Given any other measure, it holds the mean to the same limit.
    """

    name: ClassVar[str] = "sac-lag"
    summary: ClassVar[str] = "an off-policy baseline that limits only the mean"

    multiplier: Literal["plain", "pid"] = "plain"
    """Gradient ascent on λ, or a PID controller."""
    margin: float | None = None
    """Hold the mean this share of the limit inside it, in the hope that the tail then passes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_settings(self.margin, self.multiplier)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return means_of(constraints, self.margin)

    def cost_critic(self) -> type[MeanCritic]:
        return MeanCritic

    def constraint_rule(self, problem: Problem) -> MeanRule:
        return MeanRule(problem, GAINS[self.multiplier], problem.resolved["warm_up"])
