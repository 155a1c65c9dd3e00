"""CPPO: CVaR Proximal Policy Optimization (Ying, Zhou, Su, Yan, Chen and Zhu, 2022)."""

from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method, Metrics
from tailbound.learn import actor_critic
from tailbound.learn.constraints.shortfall import (
    Adaptation,
    Shortfall,
    State,
    on_the_return,
    with_tail,
)
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import ppo
from tailbound.policy.memories import Nothing
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment


@dataclass(frozen=True)
class CPPO(Method):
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

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        learner = actor_critic.init(with_tail(problem), self.learning, Nothing(), 1, key)
        return State(learner, Shortfall.init(problem))

    def update(
        self,
        problem: Problem,
        state: State,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[State, Metrics]:
        return state.improved(
            ppo.improve, problem, self.adaptation, self.learning, segment, aims, progress, key
        )

    def policy(self, state: State) -> Policy:
        return state.learner.policy
