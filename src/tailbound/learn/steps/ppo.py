"""The PPO update (Schulman et al., 2017)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.hardware.lanes import side_by_side
from tailbound.learn import actor_critic
from tailbound.learn.actor_critic import Estimates, Learner
from tailbound.learn.optimiser import descend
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
    policy, width = learner.policy, segment.inputs.shape[-1]
    distribution, barrier = (
        distribution_for(policy.actions),
        actor_critic.barrier(settings, progress),
    )
    standardised, rate = actor_critic.standardised(advantage), actor_critic.rate(settings, progress)
    for_actor, for_critic = _apart(learner.optimiser)

    def loss(actor: Network, batch: Any, _: PRNGKeyArray) -> tuple[Array, Any]:
        features, samples, old_log_probability, advantage = batch
        outputs = actor.for_loss(features[:, :width])
        log_ratio = (
            distribution.log_probability(outputs, samples, policy.temperature) - old_log_probability
        )
        policy_loss = clipped_loss(log_ratio, advantage, settings.clip)
        metrics = {"policy_loss": policy_loss, "kl": jnp.mean(log_ratio**2) / 2}
        return policy_loss + distribution.regulariser(outputs, barrier), metrics

    (actor, for_actor, metrics), (critic, for_critic, value_metrics) = side_by_side(
        lambda: descend(
            loss,
            policy.network,
            for_actor,
            (estimates.features, segment.samples, segment.log_probabilities, standardised),
            rate=pace * rate * actor_critic.quietness(settings, policy, progress),
            passes=given(settings.passes),
            minibatches=settings.minibatches,
            key=key,
            weight_decay=given(settings.weight_decay),
            muon_steps=given(settings.muon_steps),
        ),
        lambda: actor_critic.fit_critic(
            settings, learner.critic, for_critic, estimates, progress, key
        ),
    )
    policy, noise = actor_critic.next_policy(
        problem, settings, policy, actor, segment, standardised, progress
    )
    optimiser = _together(for_actor, for_critic)
    learner = learner._replace(policy=policy, critic=critic, optimiser=optimiser)
    return learner, metrics | value_metrics | noise


def clipped_loss(log_ratio: Array, advantage: Array, clip: float) -> Array:
    """−mean min(ρ·A, clip(ρ, 1 ± ε)·A)."""
    ratio = jnp.exp(jnp.minimum(log_ratio, 10))  # an overflow would poison every weight
    return -jnp.mean(
        jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
    )


def _apart(optimiser: Any) -> list[Any]:
    """The state of the optimiser of both networks, as that of one for each."""

    def is_pair(node: Any) -> bool:
        return type(node) is tuple and any(isinstance(part, Network) for part in node)

    return [
        jax.tree.map(lambda x, i=i: x[i] if is_pair(x) else x, optimiser, is_leaf=is_pair)
        for i in range(2)
    ]


def _together(for_actor: Any, for_critic: Any) -> Any:
    def is_network(node: Any) -> bool:
        return isinstance(node, Network)

    return jax.tree.map(
        lambda a, c: (a, c) if is_network(a) else a, for_actor, for_critic, is_leaf=is_network
    )
