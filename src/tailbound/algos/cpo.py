"""CPO: Constrained Policy Optimization (Achiam, Held, Tamar and Abbeel, 2017)."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tailbound.algos.on_policy import OnPolicy
from tailbound.errors import InputError, require
from tailbound.learn.actor_critic import PolicyStep
from tailbound.learn.constraints.mean import ExcessRule, means_of, require_settings
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import cpo
from tailbound.risk.constraint import Constraint


@dataclass(frozen=True)
class CPO(OnPolicy):
    """Each step is the best in a trust region that keeps the mean cost, to first order.

    The policy is stationary. We leave out the paper's optional shaping of the cost.
    """

    name: ClassVar[str] = "cpo"
    summary: ClassVar[str] = "a baseline that limits only one mean, at each step of a trust region"

    max_kl: float = 0.02
    """δ at the start. The learning rate, passes and minibatches are the critic's alone."""
    margin: float | None = None
    """Hold the mean this share of the limit inside it."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require_settings(self.margin)
        require("max_kl", self.max_kl, 1e-9, 10)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        if len(means := means_of(constraints, self.margin)) > 1:
            raise InputError("cpo holds one constraint. Give one, or use tail-ppo or focops.")
        return means

    def constraint_rule(self, problem: Problem) -> ExcessRule:
        return ExcessRule(problem)

    def policy_step(self) -> PolicyStep:
        return partial(cpo.step, max_kl=self.max_kl)
