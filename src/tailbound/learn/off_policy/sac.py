"""One step of soft actor-critic (Haarnoja et al., 2018), with a critic of each cost's tail."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.learn.off_policy.action_values import CostCritic, CriticInput
from tailbound.learn.optimiser import AdamState, adam
from tailbound.policy.distributions import Categorical, Squashed
from tailbound.policy.network import Network

AVERAGING = 0.01
DAMPING = 1.0


class ReplayBatch(NamedTuple):
    """Normalised transitions. Features are the policy's inputs, then the clock."""

    features: Float[Array, "batch features"]
    samples: Float[Array, "batch sample"]
    reward: Float[Array, " batch"]
    costs: Float[Array, "batch costs"]
    limits: Float[Array, "batch costs"]
    """On the CVaR of the discounted cost to come."""
    discount: Float[Array, " batch"]
    """0 where the episode ended."""
    following: Float[Array, "batch features"]
    multipliers: Sequence[Array] = ()
    """If there are any, they weigh the costs, and `limits` are not used."""


class SacCritics(NamedTuple):
    rewards: tuple[Network, Network]
    costs: list[CostCritic]

    def reward_to_come(self, choice: CriticInput) -> Array:
        return choice.value(jnp.minimum(*(critic(choice.inputs) for critic in self.rewards)))


class SacLearner(NamedTuple):
    actor: Network
    critics: SacCritics
    targets: SacCritics
    optimiser: AdamState
    log_alpha: Array
    betas: Float[Array, " costs"]

    @classmethod
    def init(cls, actor: Network, critics: SacCritics) -> "SacLearner":
        optimiser, betas = AdamState.init((actor, critics)), jnp.zeros(len(critics.costs))
        return cls(actor, critics, critics, optimiser, jnp.log(0.1), betas)


class Options(NamedTuple):
    """What a policy would do in each state of a batch."""

    expected: CriticInput
    """It gives a mean that the actor can be differentiated through."""
    drawn: CriticInput
    entropy: Float[Array, " batch"]


def options(
    distribution: Squashed | Categorical, actor: Network, features: Array, noise: Array
) -> Options:
    outputs, one = actor(features[:, :-1]), jnp.ones(())
    if isinstance(distribution, Squashed):
        sample, log_probability = distribution.draw(outputs, noise)
        choice = CriticInput.of(features, sample, False)
        return Options(choice, choice, -log_probability)
    logs = distribution.log_softmax(outputs)
    allowed = distribution.allowed(outputs)
    chances = jnp.exp(logs) * allowed.reshape(*allowed.shape[:-2], -1)
    drawn = CriticInput.of(features, distribution.sample(outputs, noise, one), True)
    return Options(
        CriticInput.of(features, chances, True), drawn, -jnp.sum(chances * logs, axis=-1)
    )


def target_entropy(distribution: Squashed | Categorical, outputs: Array, progress: Array) -> Any:
    """−1 for each continuous entry. For discrete ones, a share of the most that falls to 2%."""
    if isinstance(distribution, Squashed):
        return -1.0 * distribution.size
    counts = distribution.allowed(outputs).sum(axis=-1)
    return jnp.log(counts).sum(axis=-1).mean() * jnp.maximum(0.6 - 0.7 * progress, 0.02)


def step(
    learner: SacLearner,
    distribution: Squashed | Categorical,
    shares: Sequence[float],
    batch: ReplayBatch,
    noise: Float[Array, "2 batch size"],
    rate: Array,
    progress: Array,
    key: PRNGKeyArray,
) -> tuple[SacLearner, dict[str, Array]]:
    """The actor ascends min Q + α·entropy − Σ (β + damping·e)⁺·Γ, with Γ a cost's CVaR.

    e is the relative excess of Γ over its limit on the replayed actions, and β sums it. The
    released WCSAC lets that weight go negative, so that under a slack limit it seeks cost.
    """
    categorical, alpha = isinstance(distribution, Categorical), jnp.exp(learner.log_alpha)
    taken, fixed = CriticInput.of(batch.features, batch.samples, categorical), learner.critics
    later = options(distribution, learner.actor, batch.following, noise[0])
    value = learner.targets.reward_to_come(later.expected) + alpha * later.entropy
    wanted = batch.reward + batch.discount * value

    def tails(choice: CriticInput) -> Float[Array, " costs"]:
        pairs = zip(fixed.costs, shares, strict=True)
        return jnp.array([critic.cvar(choice, share, key).mean() for critic, share in pairs])

    limits = batch.limits.mean(axis=0)
    excess = jnp.clip((tails(taken) - limits) / (jnp.abs(limits) + 0.1), -1, 1)
    weights = jnp.maximum(learner.betas + DAMPING * excess, 0)
    if batch.multipliers:
        weights, excess = jnp.array(batch.multipliers), 0

    def loss(networks: tuple[Network, SacCritics]) -> tuple[Array, dict[str, Array]]:
        actor, critics = networks
        now = options(distribution, actor, batch.features, noise[1])
        gain = jnp.mean(fixed.reward_to_come(now.expected) + alpha * now.entropy)
        errors = [taken.value(critic(taken.inputs)) - wanted for critic in critics.rewards]
        value_loss = jnp.mean(jnp.array(errors) ** 2) + sum(
            critic.loss(target, taken, batch.costs[:, i], batch.discount, later.drawn, key)
            for i, (critic, target) in enumerate(
                zip(critics.costs, learner.targets.costs, strict=True)
            )
        )
        policy_loss = (weights @ tails(now.expected) - gain) / (1 + weights.sum())
        return policy_loss + value_loss, {"value_loss": value_loss, "entropy": now.entropy.mean()}

    gradients, metrics = jax.grad(loss, has_aux=True)((learner.actor, fixed))
    updates, optimiser = adam(gradients, learner.optimiser)
    actor, critics = jax.tree.map(lambda p, u: p - rate * u, (learner.actor, fixed), updates)
    wanted_entropy = target_entropy(distribution, learner.actor(batch.features[:, :-1]), progress)
    shortage = jnp.clip(wanted_entropy - metrics["entropy"], -1, 1)
    return SacLearner(
        actor,
        critics,
        jax.tree.map(lambda old, new: old + AVERAGING * (new - old), learner.targets, critics),
        optimiser,
        jnp.clip(learner.log_alpha + 0.002 * shortage, -12, 5),
        jnp.clip(learner.betas + rate * excess, 0, 100),
    ), metrics | {"multipliers": weights}
