"""The plain policy gradient: one step a batch on −mean(log π·A) (Williams, 1992)."""

from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.learn.actor_critic import Batch, Learner, actor_rate, advanced, fit_critic
from tailbound.learn.optimiser import Metrics
from tailbound.policy.network import Network

STRIDE = 5
"""The actor's rate over the critic's. It takes one step where PPO's takes dozens."""


def step(learner: Learner, batch: Batch, key: PRNGKeyArray) -> tuple[Learner, Metrics]:
    policy, segment, keys = learner.policy, batch.segment, jax.random.split(key)
    distribution, inputs = cast(Any, policy.distribution), policy.normaliser(segment.inputs[:-1])

    def loss(actor: Network, rows: Any, _: PRNGKeyArray) -> tuple[Array, Metrics]:
        outputs = actor(rows[0])
        logs = distribution.log_probability(outputs, rows[1], policy.temperature)
        return distribution.regulariser(outputs, batch.barrier) - jnp.mean(logs * rows[2]), {}

    once = replace(batch.settings.optimiser, passes=1, minibatches=1)
    data, rate = (inputs, segment.samples, batch.standardised), actor_rate(policy, batch, STRIDE)
    actor, state, _ = once.fit(loss, policy.network, learner.actor_optimiser, data, rate, keys[0])
    kl = distribution.divergence(policy.network(inputs), actor(inputs), policy.temperature).mean()
    return advanced(learner, batch, (actor, state, {"kl": kl}), fit_critic(learner, batch, keys[1]))
