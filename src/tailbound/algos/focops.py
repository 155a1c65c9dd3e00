"""FOCOPS: First Order Constrained Optimization in Policy Space (Zhang, Vuong and Ross, 2020)."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tailbound.algos.on_policy import OnPolicy
from tailbound.errors import require
from tailbound.learn.actor_critic import PolicyStep
from tailbound.learn.constraints.mean import MeanRule, means_of, require_settings
from tailbound.learn.constraints.multipliers import GAINS, MOST
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import focops
from tailbound.risk.constraint import Constraint


@dataclass(frozen=True)
class FOCOPS(OnPolicy):
    """It moves a stationary policy π towards π·exp((A_reward − ν·A_cost)/λ).

    ν follows the mean cost by gradient ascent, up to a cap. λ and δ are the paper's.
    """

    name: ClassVar[str] = "focops"
    summary: ClassVar[str] = "a baseline that limits only the mean, with a first-order projection"
    two_lanes: ClassVar[bool] = True

    kl_weight: float = 1.5
    """λ. A higher one takes smaller steps."""
    max_kl: float = 0.02
    """δ. A state in which the policy has moved further teaches no more in that batch."""
    most_multiplier: float = MOST
    """The cap on ν. The paper's is 2, which is too low to keep a limit on `gamble`."""
    margin: float | None = None
    """Hold the mean this share of the limit inside it."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require_settings(self.margin)
        for name in ("kl_weight", "max_kl", "most_multiplier"):
            require(name, getattr(self, name), 1e-9, 100)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return means_of(constraints, self.margin)

    def constraint_rule(self, problem: Problem) -> MeanRule:
        gains = GAINS["plain"]._replace(most=self.most_multiplier)
        return MeanRule(problem, gains, problem.resolved["warm_up"])

    def policy_step(self) -> PolicyStep:
        return partial(focops.step, kl_weight=self.kl_weight, max_kl=self.max_kl)
