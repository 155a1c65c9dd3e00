"""The PPO update (Schulman et al., 2017), for a reward and any number of costs.

Each is a *stream* with its own output of one critic, and is divided by the running deviation of
its discounted sum. Advantages therefore have no units, and neither has a multiplier.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.learn.advantages import discounted_tails, gae
from tailbound.learn.descent import OPTIMISER, descend
from tailbound.learn.exploration import discrete_temperature, next_deviation, share_of_most
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning, given
from tailbound.policy.memories import Budget, Memory
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.policy.transfer import inherited
from tailbound.risk.totals import Ledger
from tailbound.rollout.segment import Segment


class Learner(NamedTuple):
    policy: Policy
    critic: Network
    optimiser: Any
    context: Normaliser
    sums: Normaliser
    """Of each stream's discounted sum."""


class Estimates(NamedTuple):
    features: Float[Array, "steps+1 slots features"]
    """The critic's inputs: the policy's, normalised, then the context."""
    advantages: Float[Array, "steps slots streams"]
    targets: Float[Array, "steps slots streams"]


def init(
    problem: Problem, settings: Learning, memory: Memory, costs: int, key: PRNGKeyArray
) -> Learner:
    actor_key, critic_key = jax.random.split(key)
    policy = Policy.init(
        problem.observations,
        problem.actions,
        problem.repeat,
        memory,
        settings.policy_hidden,
        actor_key,
    )
    if problem.parent is not None:
        policy = inherited(policy, problem.parent)
    if not policy.actions.categorical:
        policy = replace(policy, temperature=jnp.float32(given(settings.first_noise)))
    context = Normaliser.init(_context_size(problem, memory))
    critic = Network.init(
        (feature_size(problem, memory), *settings.hidden, 1 + costs), 0.1, critic_key
    )
    return Learner(
        policy,
        critic,
        OPTIMISER.init((policy.network, critic)),
        context,
        Normaliser.init(1 + costs),
    )


def feature_size(problem: Problem, memory: Memory) -> int:
    return problem.observations.size + memory.size + _context_size(problem, memory)


def estimate(
    problem: Problem, settings: Learning, learner: Learner, segment: Segment, costs: list[Array]
) -> tuple[Learner, Estimates]:
    """Advantages and value targets of the reward, then of each cost."""
    discount, ended = given(settings.discount), segment.ended[..., None]
    streams = jnp.stack([segment.rewards, *costs], axis=-1)
    sums = learner.sums.updated(discounted_tails(streams, ended, discount))
    context = _context(problem, learner.policy.memory, segment.before)
    features = jnp.concatenate(
        [learner.policy.normaliser(segment.inputs), learner.context(context)], axis=-1
    )
    values = learner.critic(features)
    advantages = gae(streams * sums.scale, values, ended, discount, settings.trace)
    learner = learner._replace(sums=sums, context=learner.context.updated(context))
    return learner, Estimates(features, advantages, advantages + values[:-1])


def lagrangian(estimates: Estimates, multipliers: list[Array]) -> Float[Array, "steps slots"]:
    """A_reward − Σ λ·A_cost."""
    return estimates.advantages @ jnp.array([1.0, *(-value for value in multipliers)])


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
    """Move the policy along `advantage`, and the critic towards its targets."""
    policy, features = learner.policy, estimates.features[:-1]
    distribution, width = policy.distribution, segment.inputs.shape[-1]
    barrier = given(settings.barrier) * (1 - progress) ** 2

    def loss(networks: tuple[Network, Network], batch: Any, _: PRNGKeyArray) -> tuple[Array, Any]:
        features, samples, old_log_probability, advantage, targets = batch
        outputs = networks[0](features[:, :width])
        log_ratio = (
            distribution.log_probability(outputs, samples, policy.temperature) - old_log_probability
        )
        policy_loss = clipped_loss(log_ratio, advantage, settings.clip)
        value_loss = jnp.mean((networks[1](features) - targets) ** 2) / 2
        metrics = {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "kl": jnp.mean(log_ratio**2) / 2,
        }
        return policy_loss + value_loss + distribution.regulariser(outputs, barrier), metrics

    standardised = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    # The same step of the mean is a larger one for a quieter policy.
    quietness = (
        1.0 if policy.actions.categorical else share_of_most(settings, policy.temperature, progress)
    )
    (actor, critic), optimiser, metrics = descend(
        loss,
        (policy.network, learner.critic),
        learner.optimiser,
        (features, segment.samples, segment.log_probabilities, standardised, estimates.targets),
        rate=(rate(settings, progress) * quietness, rate(settings, progress)),
        passes=given(settings.passes),
        minibatches=settings.minibatches,
        key=key,
    )
    if policy.actions.categorical:
        policy = replace(policy, temperature=discrete_temperature(problem, progress))
    else:
        noise = (segment.samples - policy.network(features[..., :width])) / policy.temperature
        deviation = next_deviation(
            problem, settings, policy.temperature, noise, standardised, progress
        )
        policy, metrics = replace(policy, temperature=deviation), metrics | {"noise": deviation}
    policy = replace(policy, network=actor, normaliser=policy.normaliser.updated(segment.inputs))
    return learner._replace(policy=policy, critic=critic, optimiser=optimiser), metrics


def clipped_loss(log_ratio: Array, advantage: Array, clip: float) -> Array:
    """−mean min(ρ·A, clip(ρ, 1 ± ε)·A)."""
    ratio = jnp.exp(jnp.minimum(log_ratio, 10))  # an overflow would poison every weight
    return -jnp.mean(
        jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
    )


def rate(settings: Learning, progress: Array) -> Array:
    return given(settings.learning_rate) * (1 - progress)


def _context_size(problem: Problem, memory: Memory) -> int:
    return 0 if isinstance(memory, Budget) else Budget(problem.constraints, problem.horizon).size


def _context(problem: Problem, memory: Memory, before: Ledger) -> Array:
    """The time and the totals so far, for the critic of a policy that does not see them."""
    columns = jnp.array([problem.column(constraint) for constraint in problem.constraints], int)
    ledger = before._replace(totals=before.totals[..., columns])
    known = Budget(problem.constraints, problem.horizon).recall(ledger, jnp.zeros(0))
    return known[..., : _context_size(problem, memory)]
