"""Baselines that ignore the constraints. They show the return that safety is paid out of."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tailbound.algos.on_policy import OnPolicy
from tailbound.errors import require
from tailbound.learn.actor_critic import PolicyStep
from tailbound.learn.settings import Learning
from tailbound.learn.steps import trpo, vpg
from tailbound.risk.constraint import Constraint


class Unconstrained(OnPolicy):
    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return ()


@dataclass(frozen=True)
class PPO(Unconstrained):
    """Proximal policy optimisation (Schulman et al., 2017)."""

    name: ClassVar[str] = "ppo"
    summary: ClassVar[str] = "a baseline that ignores the constraints"
    two_lanes: ClassVar[bool] = True

    learning: Learning = Learning()


@dataclass(frozen=True)
class VPG(Unconstrained):
    """One gradient step a batch, on generalised advantages (Schulman et al., 2016)."""

    name: ClassVar[str] = "vpg"
    summary: ClassVar[str] = (
        "a baseline that ignores the constraints, with one plain gradient step a batch"
    )

    learning: Learning = Learning()

    def policy_step(self) -> PolicyStep:
        return vpg.step


@dataclass(frozen=True)
class TRPO(Unconstrained):
    """Every step keeps the mean KL divergence within δ (Schulman et al., 2015)."""

    name: ClassVar[str] = "trpo"
    summary: ClassVar[str] = "a baseline that ignores the constraints, with a trust region"

    max_kl: float = 0.02
    """δ at the start. The learning rate, passes and minibatches are the critic's alone."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require("max_kl", self.max_kl, 1e-9, 10)

    def policy_step(self) -> PolicyStep:
        return partial(trpo.step, max_kl=self.max_kl)
