"""The plain policy gradient: one step a batch on −mean(log π·A) (Williams, 1992)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.learn import actor_critic
from tailbound.learn.actor_critic import Estimates, Learner
from tailbound.learn.optimiser import OPTIMISER, descend
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning, given
from tailbound.policy.distributions import distribution_for
from tailbound.policy.network import Network
from tailbound.rollout.segment import Segment

STRIDE = 5
"""The actor's rate over the critic's. It takes one step where PPO's takes dozens."""


def apart(learner: Learner) -> Learner:
    """With an optimiser for each network, since they step at different times."""
    networks = learner.policy.network, learner.critic
    return learner._replace(optimiser=tuple(map(OPTIMISER.init, networks)))


def improve(
    problem: Problem,
    settings: Learning,
    learner: Learner,
    segment: Segment,
    estimates: Estimates,
    advantage: Float[Array, "steps slots"],
    progress: Array,
    key: PRNGKeyArray,
) -> tuple[Learner, dict[str, Array]]:
    policy, advantage = learner.policy, actor_critic.standardised(advantage)
    distribution, (actor_key, critic_key) = distribution_for(policy.actions), jax.random.split(key)

    def loss(actor: Network, batch: Any, _: PRNGKeyArray) -> tuple[Array, Any]:
        outputs = actor(batch[0])
        logs = distribution.log_probability(outputs, batch[1], policy.temperature)
        penalty = distribution.regulariser(outputs, actor_critic.barrier(settings, progress))
        return penalty - jnp.mean(logs * batch[2]), {}

    inputs, rate = policy.normaliser(segment.inputs[:-1]), actor_critic.rate(settings, progress)
    actor, actor_optimiser, _ = descend(
        loss,
        policy.network,
        learner.optimiser[0],
        (inputs, segment.samples, advantage),
        rate=STRIDE * rate * actor_critic.quietness(settings, policy, progress),
        passes=1,
        minibatches=1,
        key=actor_key,
        weight_decay=given(settings.weight_decay),
        muon_steps=given(settings.muon_steps),
    )
    kl = distribution.divergence(policy.network(inputs), actor(inputs), policy.temperature).mean()
    critic, critic_optimiser, metrics = actor_critic.fit_critic(
        settings, learner.critic, learner.optimiser[1], estimates, progress, critic_key
    )
    policy, noise = actor_critic.next_policy(
        problem, settings, policy, actor, segment, advantage, progress
    )
    optimisers = actor_optimiser, critic_optimiser
    learner = learner._replace(policy=policy, critic=critic, optimiser=optimisers)
    return learner, metrics | noise | {"kl": kl}
