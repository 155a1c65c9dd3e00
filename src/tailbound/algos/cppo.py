"""CPPO (Ying, Zhou, Su, Yan, Chen and Zhu, 2022), and PG-CMDP, the baseline that it builds on."""

from dataclasses import dataclass
from typing import ClassVar

from tailbound.algos.on_policy import OnPolicy
from tailbound.learn.actor_critic import PolicyStep
from tailbound.learn.constraints.shortfall import Adaptation, ShortfallRule, on_the_return
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import vpg
from tailbound.risk.constraint import Constraint


@dataclass(frozen=True)
class CPPO(OnPolicy):
    """PPO on D − λ/(1 − α)·(η − D)⁺, for the return D, under cvar(return, α) >= β.

    It follows the authors' slides, and not their released code. The policy is stationary.
    """

    name: ClassVar[str] = "cppo"
    summary: ClassVar[str] = "limits the CVaR of the return; with no constraint, its limit adapts"
    two_lanes: ClassVar[bool] = True

    adaptation: Adaptation = Adaptation()
    learning: Learning = Learning()

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return on_the_return(self.name, constraints)

    def constraint_rule(self, problem: Problem) -> ShortfallRule:
        return ShortfallRule.of(problem, self.adaptation)


@dataclass(frozen=True)
class PGCMDP(CPPO):
    """CPPO's Lagrangian, with one plain gradient step a batch (Chow and Ghavamzadeh, 2014)."""

    name: ClassVar[str] = "pg-cmdp"
    summary: ClassVar[str] = "a baseline with cppo's limit, and one plain gradient step a batch"
    two_lanes: ClassVar[bool] = False

    def policy_step(self) -> PolicyStep:
        return vpg.step
