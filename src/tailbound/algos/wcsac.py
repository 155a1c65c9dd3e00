"""WCSAC: Worst-Case Soft Actor-Critic (Yang, Simão, Tindemans and Spaan, 2021 and 2023)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from tailbound.algos.off_policy import OffPolicy
from tailbound.errors import InputError
from tailbound.learn.off_policy.action_values import COST_CRITICS, CostCritic
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import CVaR, Mean, Worst

THINNEST_TAIL = 0.01


@dataclass(frozen=True)
class WCSAC(OffPolicy):
    """SAC, with the CVaR of the discounted cost to come held under d·(1 − γ^(T − t))/((1 − γ)·T).

    That limit assumes that cost is spread evenly, so it only approximates the one on the episode.
    The paper has t = 0 throughout, and episodes that never end. Our critics see the clock, and
    stop at any end. The policy is stationary.
    """

    name: ClassVar[str] = "wcsac"
    summary: ClassVar[str] = "an off-policy baseline that limits the CVaR of the discounted cost"

    critic: Literal["gaussian", "iqn"] = "gaussian"
    """How the cost to come is modelled: by its mean and variance, or by its quantiles."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.critic not in tuple(COST_CRITICS):
            raise InputError(f"critic must be 'gaussian' or 'iqn', not {self.critic!r}.")

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return tuple(dict.fromkeys(map(_as_cvar, constraints)))

    def cost_critic(self) -> type[CostCritic]:
        return COST_CRITICS[self.critic]


def _as_cvar(constraint: Constraint) -> Constraint:
    """The nearest CVaR. That of the worst p is stricter than a limit of p on the chance."""
    measure, limit = constraint.measure, constraint.level
    if constraint.total.kind == "any":
        return replace(constraint, measure=Mean(), limit=constraint.allowed)
    if constraint.counts_episodes or isinstance(measure, Worst):
        share = constraint.allowed if constraint.counts_episodes else 0
        measure = CVaR(max(share, THINNEST_TAIL))
    return replace(
        constraint, measure=measure if isinstance(measure, CVaR) else Mean(), limit=limit
    )
