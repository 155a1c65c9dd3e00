"""Soft actor-critic (Haarnoja et al., 2018) on relabelled batches.

The actor ascends (Q_reward − Σ λ·Q_cost)/√(1 + Σ λ²) + α·entropy. Unlike the paper, we have one
critic, and its targets hold no entropy, so that values stay the task's own.

With discrete actions, the mean of log π stands in for the entropy. An action's chance then falls
as the inverse of its gap (Foster and Rakhlin, 2020), and not exponentially, so one that is bad in
most states is still tried in the others. The critic values the greedy policy, which is shipped.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.learn.optimiser import Metrics, Optimiser, OptimiserState
from tailbound.learn.priced.critic import Critic
from tailbound.learn.priced.relabel import RelabelledBatch
from tailbound.policy.network import Network

CRITIC_STEPS = 2
"""The critic takes this many steps for each of the actor's."""
AVERAGING = 0.04
"""How far the target moves towards the critic after those."""
GAP = 0.7
"""Each discrete action's target gains this share of its advantage (Baird, 1999; Bellemare et al.,
2016). The policy's value is unchanged, and the gaps between actions stand out of the noise."""
DOUBT = 10
"""Straying from a teacher costs this many standard errors of the critic's mean, as in the lasso
(Tibshirani, 1996). So the policy leaves it only where the critic's preference is no mere noise."""
MOST_WHEN_TAUGHT = 0.3
"""The share of the most discrete entropy that a taught policy explores with."""

Values = Float[Array, "batch streams"]


class Exploring(NamedTuple):
    """Of the continuous or the discrete part of an action."""

    entropy: Float[Array, " batch"]
    bonus: Float[Array, " batch"]
    most: Array | None = None
    """The mean of the most entropy that a discrete part could have."""


class PricedLearner(NamedTuple):
    actor: Network
    critic: Network
    target: Network
    actor_optimiser: OptimiserState
    critic_optimiser: OptimiserState
    log_alpha: Array
    """Mixed actions have one for their continuous part and one for their discrete part."""

    @classmethod
    def init(cls, actor: Network, critic: Network, mixed: bool = False) -> "PricedLearner":
        for_actor, for_critic = map(Optimiser().init, (actor, critic))
        return cls(
            actor, critic, critic, for_actor, for_critic, jnp.full((2,) * mixed, jnp.log(0.02))
        )


class PricedSac(NamedTuple):
    critic: Critic
    optimiser: Optimiser
    rate: Array
    progress: Array
    decisions: Array | int = 1
    """How many the replay holds."""

    def step(
        self, learner: PricedLearner, batches: RelabelledBatch, key: PRNGKeyArray
    ) -> tuple[PricedLearner, Metrics]:
        """`batches` holds `CRITIC_STEPS` of them, end to end."""
        count, size = len(batches.known) // CRITIC_STEPS, self.critic.distribution.size
        noise = jax.random.normal(key, (len(batches.known) + count, size))
        targets = self._targets(learner, batches, noise[count:])
        rows = batches.inputs, batches.samples, targets, batches.known
        rows = jax.tree.map(lambda x: x.reshape(CRITIC_STEPS, count, *x.shape[1:]), rows)
        fitted = learner.critic, learner.critic_optimiser
        (critic, for_critic), errors = jax.lax.scan(self._fit, fitted, rows)

        def loss(actor: Network) -> tuple[Array, Any]:
            values, *parts = self._worth(critic, actor, batches.inputs[:count], noise[:count])
            worth = jnp.sum(values * batches.weights[:count], -1)
            for alpha, part in zip(jnp.exp(learner.log_alpha).ravel(), parts, strict=True):
                worth += alpha * part.bonus
            if batches.advice is not None:
                error = jnp.sqrt(errors.mean() / self.decisions)
                strayed = self._strayed(actor, batches.inputs[:count], batches.advice[:count])
                worth -= DOUBT * error * strayed
            return -worth.mean(), [(part.entropy.mean(), part.most) for part in parts]

        gradient, entropies = jax.grad(loss, has_aux=True)(learner.actor)
        moving = learner.actor, learner.actor_optimiser
        actor, for_actor = self.optimiser.step(gradient, *moving, self.rate)
        # A target that repeats a share of itself settles more slowly by as much.
        share = AVERAGING / (1 - GAP * (not self.critic.continuous))
        target = jax.tree.map(lambda old, new: old + share * (new - old), learner.target, critic)
        taught = batches.advice is not None
        shortfalls = jnp.stack([self._shortfall(taught, *each) for each in entropies]).squeeze()
        log_alpha = learner.log_alpha + 0.01 * shortfalls.clip(-1, 1)
        learner = PricedLearner(
            actor, critic, target, for_actor, for_critic, log_alpha.clip(-14, 2)
        )
        return learner, {"value_loss": errors.mean(), "entropy": entropies[0][0]}

    def _targets(self, learner: PricedLearner, batches: RelabelledBatch, noise: Array) -> Values:
        distribution, values = self.critic.distribution, partial(self.critic.values, learner.target)
        noise = noise * (np.arange(distribution.size) < self.critic.cut)  # discrete ones are greedy
        temperature = jnp.float32(bool(self.critic.continuous))

        def chosen(inputs: Array) -> Array:
            return distribution.sample(learner.actor.for_loss(inputs), noise, temperature)

        later = values(batches.following, chosen(batches.following))
        targets = batches.gains + batches.discounts * later
        if self.critic.continuous:
            return targets
        both = jnp.stack([batches.samples, chosen(batches.inputs)])
        taken, best = jax.vmap(values, (None, 0))(batches.inputs, both)
        return targets + GAP * (taken - best)

    def _fit(self, fitted: tuple[Network, OptimiserState], rows: Any) -> tuple[Any, Array]:
        gradient, error = self.critic.gradient(fitted[0], *rows)
        return self.optimiser.step(gradient, *fitted, self.rate), error

    def _worth(self, critic: Network, actor: Network, inputs: Array, noise: Array) -> list[Any]:
        """The value of each stream under the actor, and then how each part of it explores."""
        continuous, discrete, cut = self.critic.continuous, self.critic.discrete, self.critic.cut
        outputs, samples, parts = actor.for_loss(inputs), noise[:, :0], list[Exploring]()
        if continuous:
            samples, log_density = continuous.draw(outputs[:, : 2 * cut], noise[:, :cut])
            parts.append(Exploring(-log_density, -log_density))
        if not discrete:
            return [self.critic.values(critic, inputs, samples), *parts]
        logits = outputs[:, 2 * cut :]
        samples = jnp.c_[samples, discrete.sample(logits, noise[:, cut:], jnp.ones(()))]
        logs, allowed = (
            discrete.log_softmax(logits).reshape(-1, *discrete.valid.shape),
            discrete.allowed(logits),
        )
        chances, options = jnp.exp(logs) * allowed, self.critic.options(critic, inputs, samples)
        # Only the gradient is used. Each discrete entry gives its own part of that, but they all
        # repeat the part of the continuous ones.
        fixed = jax.lax.stop_gradient(options)
        options = fixed + (options - fixed) / len(discrete.valid) if continuous else fixed
        values, counts = jnp.sum(chances[..., None] * options, (1, 2)), allowed.sum(-1)
        entropy, most = -jnp.sum(chances * logs, (1, 2)), jnp.log(counts).sum(-1).mean()
        return [values, *parts, Exploring(entropy, jnp.sum(logs.sum(2) / counts, 1), most)]

    def _strayed(self, actor: Network, inputs: Array, advice: Array) -> Float[Array, " batch"]:
        """The greedy action's distance from the teacher's, plus the chance of another choice."""
        outputs, cut, discrete = actor.for_loss(inputs), self.critic.cut, self.critic.discrete
        distance = jnp.hypot(jnp.tanh(outputs[:, :cut]) - advice[:, :cut], 0.01).sum(-1)
        if not discrete:
            return distance
        chances = jnp.exp(discrete.log_softmax(outputs[:, 2 * cut :]))
        return distance + jnp.sum(advice[:, cut:] * (1 - chances), -1)

    def _shortfall(self, taught: bool, entropy: Array, most: Array | None) -> Array:
        """The wanted entropy falls, so that the last episodes tell of the greedy policy.

        A discrete one is compared by its ratio, or α would hardly move as it nears 0.
        """
        if most is None:
            wanted = jnp.interp(self.progress, np.r_[0.5, 0.9], np.r_[-1, -2.5])
            return self.critic.cut * wanted - entropy
        share = jnp.interp(self.progress, np.r_[0, 0.4, 0.7, 0.85], np.r_[0.97, 0.45, 0.08, 0.015])
        share = jnp.minimum(share, MOST_WHEN_TAUGHT) if taught else share
        return jnp.log((share * most + 1e-6) / (entropy + 1e-6))
