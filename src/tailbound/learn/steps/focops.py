"""The step of FOCOPS (Zhang, Vuong and Ross, 2020)."""

from typing import Any, cast

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.learn.actor_critic import Batch, Learner
from tailbound.learn.optimiser import Metrics
from tailbound.learn.steps.ppo import descend, ratio_of


def step(
    learner: Learner, batch: Batch, key: PRNGKeyArray, *, kl_weight: float, max_kl: float
) -> tuple[Learner, Metrics]:
    policy, distribution = learner.policy, cast(Any, learner.policy.distribution)

    def surrogate(inputs: Array, outputs: Array, log_ratio: Array, advantage: Array) -> Array:
        divergence = distribution.divergence(outputs, policy.network(inputs), policy.temperature)
        return projection_loss(divergence, log_ratio, advantage, kl_weight, max_kl)

    return descend(surrogate, learner, batch, key)


def projection_loss(
    divergence: Array, log_ratio: Array, advantage: Array, kl_weight: float, max_kl: float
) -> Array:
    """mean((KL − ρ·A/λ)·[KL ≤ δ]), with KL(new ‖ old) in each state. It is least at old·exp(A/λ).

    The paper also ends its epochs once the mean KL passes δ. We make them all, as in PPO.
    """
    each = divergence - ratio_of(log_ratio) * advantage / kl_weight
    return jnp.mean(jnp.where(divergence <= max_kl, each, 0))
