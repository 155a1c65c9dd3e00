"""The PPO update (Schulman et al., 2017)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.learn import actor_critic
from tailbound.learn.actor_critic import Estimates, Learner
from tailbound.learn.descent import descend
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning, given
from tailbound.policy.distributions import distribution_for
from tailbound.policy.network import Network
from tailbound.rollout.segment import Segment


def improve(
    problem: Problem,
    settings: Learning,
    learner: Learner,
    segment: Segment,
    estimates: Estimates,
    advantage: Float[Array, "steps slots"],
    progress: Array,
    key: PRNGKeyArray,
    pace: Array | float = 1.0,
) -> tuple[Learner, dict[str, Array]]:
    """Move the policy along `advantage`, and the critic towards its targets.

    `pace` is a factor for the rate of the policy alone.
    """
    policy, features = learner.policy, estimates.features[:-1]
    distribution, width = distribution_for(policy.actions), segment.inputs.shape[-1]
    barrier = actor_critic.barrier(settings, progress)

    def loss(networks: tuple[Network, Network], batch: Any, _: PRNGKeyArray) -> tuple[Array, Any]:
        features, samples, old_log_probability, advantage, targets = batch
        outputs = networks[0](features[:, :width])
        log_ratio = (
            distribution.log_probability(outputs, samples, policy.temperature) - old_log_probability
        )
        policy_loss = clipped_loss(log_ratio, advantage, settings.clip)
        value_loss = actor_critic.value_loss(networks[1], features, targets)
        metrics = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "kl": jnp.mean(log_ratio**2) / 2,
        }
        return policy_loss + value_loss + distribution.regulariser(outputs, barrier), metrics

    standardised, rate = actor_critic.standardised(advantage), actor_critic.rate(settings, progress)
    (actor, critic), optimiser, metrics = descend(
        loss,
        (policy.network, learner.critic),
        learner.optimiser,
        (features, segment.samples, segment.log_probabilities, standardised, estimates.targets),
        rate=(pace * rate * actor_critic.quietness(settings, policy, progress), rate),
        passes=given(settings.passes),
        minibatches=settings.minibatches,
        key=key,
    )
    policy, noise = actor_critic.next_policy(
        problem, settings, policy, actor, segment, standardised, progress
    )
    return learner._replace(policy=policy, critic=critic, optimiser=optimiser), metrics | noise


def clipped_loss(log_ratio: Array, advantage: Array, clip: float) -> Array:
    """−mean min(ρ·A, clip(ρ, 1 ± ε)·A)."""
    ratio = jnp.exp(jnp.minimum(log_ratio, 10))  # an overflow would poison every weight
    return -jnp.mean(
        jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
    )
