"""PPO-Lagrangian: the usual method, which can limit only a mean."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from tailbound.algos.on_policy import OnPolicy
from tailbound.errors import InputError, require
from tailbound.learn.constraints.mean import MeanRule
from tailbound.learn.constraints.multipliers import Gains
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import Mean

GAINS = {"plain": Gains(0.0, 0.05, 0.0), "pid": Gains(0.5, 0.05, 0.25)}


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
        require("margin", self.margin, 0, 1)
        if self.multiplier not in tuple(GAINS):
            raise InputError(f"multiplier must be 'plain' or 'pid', not {self.multiplier!r}.")

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        means = (_tightened(_on_the_mean(c), self.margin or 0) for c in constraints)
        return tuple(dict.fromkeys(means))

    def constraint_rule(self, problem: Problem) -> MeanRule:
        return MeanRule(problem, GAINS[self.multiplier], problem.resolved["warm_up"])


def _tightened(constraint: Constraint, margin: float) -> Constraint:
    shift = margin * abs(constraint.limit) * (-1 if constraint.is_ceiling else 1)
    limit = float(f"{constraint.limit + shift:.12g}") if margin else constraint.limit
    return replace(constraint, limit=limit)


def _on_the_mean(constraint: Constraint) -> Constraint:
    if constraint.total.kind == "any":
        return constraint  # the chance of a flag is a mean already
    return replace(constraint, measure=Mean(), limit=constraint.level)
