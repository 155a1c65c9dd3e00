"""TRPO with no constraint: a baseline whose every step keeps within a bound on KL divergence."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method, Metrics
from tailbound.errors import require
from tailbound.learn import actor_critic
from tailbound.learn.actor_critic import Learner
from tailbound.learn.optimiser import OPTIMISER
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps.trpo import step_within
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import Nothing
from tailbound.policy.network import Network
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment


@dataclass(frozen=True)
class TRPO(Method):
    """max mean(ρ·A), subject to mean KL(old ‖ new) ≤ δ (Schulman et al., 2015).

    We let δ fall linearly to 0, as the other methods' rates do. The bound is on the network's
    step: the noise and the normaliser then move as in every method.
    """

    name: ClassVar[str] = "trpo"
    summary: ClassVar[str] = "a baseline that ignores the constraints, with a trust region"

    max_kl: float = 0.02
    """δ at the start. The learning rate, passes and minibatches are the critic's alone."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require("max_kl", self.max_kl, 1e-9, 10)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return ()

    def init(self, problem: Problem, key: PRNGKeyArray) -> Learner:
        learner = actor_critic.init(problem, self.learning, Nothing(), 0, key)
        return learner._replace(optimiser=OPTIMISER.init(learner.critic))

    def update(
        self,
        problem: Problem,
        state: Learner,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[Learner, Metrics]:
        settings, policy = self.learning, state.policy
        state, estimates = actor_critic.estimate(problem, settings, state, segment, [])
        advantage = actor_critic.standardised(estimates.advantages[..., 0])
        inputs, distribution = (
            policy.normaliser(segment.inputs[:-1]),
            distribution_for(policy.actions),
        )
        old, barrier = policy.network(inputs), actor_critic.barrier(settings, progress)

        def gain(actor: Network) -> Array:
            outputs = actor(inputs)
            logs = distribution.log_probability(outputs, segment.samples, policy.temperature)
            ratios = jnp.exp(logs - segment.log_probabilities)
            return jnp.mean(ratios * advantage) - distribution.regulariser(outputs, barrier)

        def divergence(actor: Network) -> Array:
            return distribution.divergence(old, actor(inputs), policy.temperature).mean()

        actor = step_within(gain, divergence, policy.network, self.max_kl * (1 - progress))
        critic, optimiser, metrics = actor_critic.fit_critic(
            settings, state.critic, state.optimiser, estimates, progress, key
        )
        following, noise = actor_critic.next_policy(
            problem, settings, policy, actor, segment, advantage, progress
        )
        state = state._replace(policy=following, critic=critic, optimiser=optimiser)
        return state, metrics | noise | {"kl": divergence(actor)}

    def policy(self, state: Learner) -> Policy:
        return state.policy
