"""An on-policy method is a constraint rule and a policy step. This file joins the two."""

from typing import Any, NamedTuple

from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.learn import actor_critic
from tailbound.learn.actor_critic import Batch, Learner, PolicyStep
from tailbound.learn.constraints.rule import ConstraintRule
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import ppo
from tailbound.policy.memories import Memory, Nothing
from tailbound.policy.policy import Policy
from tailbound.rollout.segment import Segment


class OnPolicyState(NamedTuple):
    learner: Learner
    rule: Any


class OnPolicy(Method):
    """By default it has no constraint, PPO's step and a stationary policy."""

    learning: Learning

    def constraint_rule(self, problem: Problem) -> ConstraintRule:
        return ConstraintRule(problem)

    def policy_step(self) -> PolicyStep:
        return ppo.step

    def policy_memory(self, problem: Problem) -> Memory:
        return Nothing()

    def init(self, problem: Problem, key: PRNGKeyArray) -> OnPolicyState:
        rule, memory = self.constraint_rule(problem), self.policy_memory(problem)
        costs = len(rule.problem.constraints)
        learner = actor_critic.init(rule.problem, self.learning, memory, costs, key)
        return OnPolicyState(learner, rule.init())

    def update(
        self,
        problem: Problem,
        state: OnPolicyState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[OnPolicyState, Metrics]:
        rule = self.constraint_rule(problem)
        observed = rule.observe(state.rule, segment, aims, progress)
        costs = rule.costs_in(observed, segment, progress)
        learner, estimates = actor_critic.estimate(
            rule.problem, self.learning, state.learner, segment, costs, rule.undiscounted
        )
        multipliers, pace = rule.multipliers(observed), rule.pace(observed, segment.after)
        advantage = actor_critic.lagrangian(estimates, multipliers, not problem.has_objective)
        batch = Batch(
            problem,
            self.learning,
            segment,
            estimates,
            advantage,
            progress,
            pace,
            multipliers,
            rule.noise_is_margin(observed),
            rule.excesses(observed),
        )
        learner, metrics = self.policy_step()(learner, batch, key)
        return OnPolicyState(learner, observed), metrics | rule.metrics(observed)

    def policy(self, state: OnPolicyState) -> Policy:
        return state.learner.policy
