"""The vanilla policy gradient: the simplest baseline."""

from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method, Metrics
from tailbound.learn import actor_critic
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import vpg
from tailbound.policy.memories import Nothing
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment


@dataclass(frozen=True)
class VPG(Method):
    """One gradient step a batch, on generalised advantages (Schulman et al., 2016)."""

    name: ClassVar[str] = "vpg"
    summary: ClassVar[str] = (
        "a baseline that ignores the constraints, with one plain gradient step a batch"
    )

    learning: Learning = Learning()

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return ()

    def init(self, problem: Problem, key: PRNGKeyArray) -> actor_critic.Learner:
        return vpg.apart(actor_critic.init(problem, self.learning, Nothing(), 0, key))

    def update(
        self,
        problem: Problem,
        state: actor_critic.Learner,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[actor_critic.Learner, Metrics]:
        state, estimates = actor_critic.estimate(problem, self.learning, state, segment, [])
        advantage = actor_critic.lagrangian(estimates, [])
        return vpg.improve(
            problem, self.learning, state, segment, estimates, advantage, progress, key
        )

    def policy(self, state: actor_critic.Learner) -> Policy:
        return state.policy
