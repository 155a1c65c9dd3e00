"""Sauté RL (Sootla et al., 2022a), with Simmer's schedule (Sootla et al., 2022b) as an option."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.errors import InputError, require, require_flag
from tailbound.learn import actor_critic
from tailbound.learn.constraints.penalty import is_earned
from tailbound.learn.constraints.simmer import Simmer
from tailbound.learn.constraints.window import step_losses
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import ppo
from tailbound.policy.memories import HeadStart
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint, as_hard
from tailbound.rollout.segment import Segment


class SauteState(NamedTuple):
    learner: actor_critic.Learner
    lowest: Array
    highest: Array
    """This and `lowest` bound the rewards of all decisions so far, and 0."""
    schedules: list[Simmer]


@dataclass(frozen=True)
class Saute(Method):
    """PPO on r while the total so far is within the budget, and on an unsafe reward after it.

    The policy sees what it has spent. Unlike in the paper, the budget is undiscounted, may be 0,
    and may be spent exactly. Given any other measure, it holds every episode to the same limit.
    """

    name: ClassVar[str] = "saute"
    summary: ClassVar[str] = "a baseline for hard limits: the reward ends when the budget does"
    two_lanes: ClassVar[bool] = True

    unsafe_reward: float | None = None
    """The reward of each step past the budget. By default as far below the lowest one seen as
    the highest is above it, with 0 counted as seen."""
    simmer: bool = False
    """Start with half of the budget, and raise it in stages under a PI controller."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require("unsafe_reward", self.unsafe_reward, -(10**12), 10**12)
        require_flag("simmer", self.simmer)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        budgets = tuple(dict.fromkeys(map(as_hard, constraints)))
        for earned in filter(is_earned, budgets):
            raise InputError(
                f"saute needs a budget to spend, and under {earned} an episode starts past it. "
                "For a total that must be earned, use tail-ppo."
            )
        return budgets

    def init(self, problem: Problem, key: PRNGKeyArray) -> SauteState:
        schedules = [Simmer.init(problem, c) for c in problem.constraints if self.simmer]
        memory = _memory(problem, schedules)
        learner = actor_critic.init(problem, self.learning, memory, 0, key)
        return SauteState(learner, jnp.zeros(()), jnp.zeros(()), schedules)

    def update(
        self,
        problem: Problem,
        state: SauteState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[SauteState, Metrics]:
        lowest = jnp.minimum(state.lowest, segment.rewards.min())
        highest = jnp.maximum(state.highest, segment.rewards.max())
        unsafe = 2 * lowest - highest
        unsafe = unsafe if self.unsafe_reward is None else self.unsafe_reward * problem.repeat
        rewards = segment.rewards
        withheld = _memory(problem, state.schedules).withheld
        for constraint, part in zip(problem.constraints, withheld, strict=True):
            over = step_losses(problem, constraint, segment)[1] + part > constraint.threshold
            rewards = jnp.where(over, unsafe, rewards)

        learner, estimates = actor_critic.estimate(
            problem, self.learning, state.learner, segment._replace(rewards=rewards), []
        )
        advantage = actor_critic.lagrangian(estimates, [])
        learner, metrics = ppo.improve(
            problem, self.learning, learner, segment, estimates, advantage, progress, key
        )
        schedules = []
        for constraint, schedule in zip(problem.constraints, state.schedules, strict=False):
            schedules.append(schedule.updated(problem, constraint, segment, progress))
            budget = constraint.sign * (constraint.threshold - schedule.withheld)
            metrics[f"budget of {constraint}"] = budget
        policy = replace(learner.policy, memory=_memory(problem, schedules))
        return SauteState(learner._replace(policy=policy), lowest, highest, schedules), metrics

    def policy(self, state: SauteState) -> Policy:
        return state.learner.policy


def _memory(problem: Problem, schedules: list[Simmer]) -> HeadStart:
    withheld = [schedule.withheld for schedule in schedules] or [0.0] * len(problem.constraints)
    return HeadStart(problem.constraints, problem.horizon, jnp.array(withheld, jnp.float32))
