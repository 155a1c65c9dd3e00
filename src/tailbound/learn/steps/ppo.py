"""The step of PPO (Schulman et al., 2017)."""

from collections.abc import Callable
from typing import Any, cast

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.hardware.lanes import side_by_side
from tailbound.learn.actor_critic import Batch, Estimates, Learner, actor_rate, advanced, fit_critic
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning
from tailbound.policy.network import Network
from tailbound.rollout.segment import Segment

Surrogate = Callable[[Array, Array, Array, Array], Array]
"""A loss of the policy's inputs and outputs, the log of the ratio ρ, and the advantage."""


def step(learner: Learner, batch: Batch, key: PRNGKeyArray) -> tuple[Learner, Metrics]:
    def clipped(inputs: Array, outputs: Array, log_ratio: Array, advantage: Array) -> Array:
        return clipped_loss(log_ratio, advantage, batch.settings.clip)

    return descend(clipped, learner, batch, key)


def descend(
    surrogate: Surrogate, learner: Learner, batch: Batch, key: PRNGKeyArray
) -> tuple[Learner, Metrics]:
    """Epochs of minibatches, for the policy and the critic."""
    policy, settings, segment = learner.policy, batch.settings, batch.segment
    distribution, barrier = cast(Any, policy.distribution), batch.barrier

    def loss(actor: Network, rows: Any, _: PRNGKeyArray) -> tuple[Array, Metrics]:
        features, samples, old_logs, advantage = rows
        outputs = actor.for_loss(inputs := features[:, : segment.inputs.shape[-1]])
        log_ratio = distribution.log_probability(outputs, samples, policy.temperature) - old_logs
        policy_loss = surrogate(inputs, outputs, log_ratio, advantage)
        metrics = {"policy_loss": policy_loss, "kl": jnp.mean(log_ratio**2) / 2}
        return policy_loss + distribution.regulariser(outputs, barrier), metrics

    data = batch.estimates.features, segment.samples, segment.log_probabilities, batch.standardised
    rate = actor_rate(policy, batch)
    actor, critic = side_by_side(
        lambda: settings.optimiser.fit(
            loss, policy.network, learner.actor_optimiser, data, rate, key
        ),
        lambda: fit_critic(learner, batch, key),
    )
    return advanced(learner, batch, actor, critic)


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
) -> tuple[Learner, Metrics]:
    """PPO's step along any `advantage`. `pace` is a factor for the rate of the policy alone."""
    return step(
        learner, Batch(problem, settings, segment, estimates, advantage, progress, pace), key
    )


def clipped_loss(log_ratio: Array, advantage: Array, clip: float) -> Array:
    """−mean min(ρ·A, clip(ρ, 1 ± ε)·A)."""
    ratio = ratio_of(log_ratio)
    return -jnp.mean(
        jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
    )


def ratio_of(log_ratio: Array) -> Array:
    return jnp.exp(jnp.minimum(log_ratio, 10))  # an overflow would poison every weight
