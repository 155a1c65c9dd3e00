"""Critics of a state and an action, for the reward's mean and for a cost's distribution.

A continuous action is an input, and a critic has one *column*. Discrete actions each have a
column, and are weighted by a one-hot choice, or by probabilities for an exact expectation. With
several discrete entries, the value is the sum of one term for each.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.learn.quantiles import QuantileNetwork, quantile_huber, stratified_levels
from tailbound.policy.network import Network

Columns = Float[Array, "batch columns"]
LEVELS, KAPPA = 8, 0.01


class CriticInput(NamedTuple):
    inputs: Float[Array, "batch inputs"]
    weights: Columns

    @classmethod
    def of(cls, features: Array, sample: Array, categorical: bool) -> "CriticInput":
        if categorical:
            return cls(features, sample)
        return cls(jnp.concatenate([features, sample], axis=-1), jnp.ones((len(sample), 1)))

    def value(self, columns: Float[Array, "*any batch columns"]) -> Float[Array, "*any batch"]:
        return jnp.sum(self.weights * columns, axis=-1)


class MeanCritic(eqx.Module):
    """The mean Q of the discounted cost to come, which is its CVaR over all episodes."""

    mean: Network

    @classmethod
    def init(cls, inputs: int, width: int, columns: int, key: PRNGKeyArray) -> "MeanCritic":
        return cls(Network.init((inputs, width, width, columns), 0.1, key))

    def cvar(self, choice: CriticInput, share: float, key: PRNGKeyArray) -> Array:
        return choice.value(self.mean(choice.inputs))

    def loss(
        self,
        target: Any,
        taken: CriticInput,
        cost: Array,
        discount: Array,
        following: CriticInput,
        key: PRNGKeyArray,
    ) -> Array:
        wanted = cost + discount * target.cvar(following, 1, key)
        return jnp.mean((self.cvar(taken, 1, key) - wanted) ** 2) / 2


class GaussianCritic(eqx.Module):
    """The mean Q and the variance V of the discounted cost to come (Yang et al., 2021).

    V's target is (c + γQ′ − Q)² + γ²V′, with no next state after an end. The paper's has the same
    mean but can be negative, and its loss on √V settles under the true variance. Ours is the
    squared error of V, scaled to agree with theirs near the answer.
    """

    mean: Network
    variance: Network

    @classmethod
    def init(cls, inputs: int, width: int, columns: int, key: PRNGKeyArray) -> "GaussianCritic":
        sizes = inputs, width, width, columns
        return cls(*(Network.init(sizes, 0.1, part) for part in jax.random.split(key)))

    def moments(self, inputs: Array) -> tuple[Columns, Columns]:
        return self.mean(inputs), jax.nn.softplus(self.variance(inputs) - 2) + 1e-8

    def cvar(self, choice: CriticInput, share: float, key: PRNGKeyArray) -> Array:
        """Q + √V·φ(Φ⁻¹(share))/share."""
        mean, variance = self.moments(choice.inputs)
        factor = NormalDist().pdf(NormalDist().inv_cdf(share)) / share if share < 1 else 0
        return choice.value(mean + factor * jnp.sqrt(variance))

    def loss(
        self,
        target: Any,
        taken: CriticInput,
        cost: Array,
        discount: Array,
        following: CriticInput,
        key: PRNGKeyArray,
    ) -> Array:
        mean, variance = map(taken.value, self.moments(taken.inputs))
        next_mean, next_variance = map(following.value, target.moments(following.inputs))
        error = cost + discount * next_mean - mean
        wanted, scale = jax.lax.stop_gradient((error**2 + discount**2 * next_variance, variance))
        return jnp.mean(error**2 + (variance - wanted) ** 2 / (4 * scale + 0.01)) / 2


class QuantileCritic(eqx.Module):
    """Z(s, a, τ), by quantile regression on c + γZ′ (Yang et al., 2023).

    The paper's Huber threshold of 1 would learn expectiles of a normalised cost. Ours is small.
    """

    network: QuantileNetwork

    @classmethod
    def init(cls, inputs: int, width: int, columns: int, key: PRNGKeyArray) -> "QuantileCritic":
        return cls(QuantileNetwork.init(inputs, width, key, columns))

    def quantiles(self, choice: CriticInput, levels: Float[Array, " n"]) -> Float[Array, "batch n"]:
        return choice.value(self.network.columns(choice.inputs, levels).swapaxes(0, 1)).T

    def cvar(self, choice: CriticInput, share: float, key: PRNGKeyArray) -> Array:
        return self.quantiles(choice, 1 - share * stratified_levels(key, (LEVELS,))).mean(axis=-1)

    def loss(
        self,
        target: Any,
        taken: CriticInput,
        cost: Array,
        discount: Array,
        following: CriticInput,
        key: PRNGKeyArray,
    ) -> Array:
        levels, next_levels = stratified_levels(key, (2, LEVELS))
        levels = 1 - levels**2  # the upper tail is what is limited, and is the slowest to learn
        targets = cost[:, None] + discount[:, None] * target.quantiles(following, next_levels)
        return quantile_huber(self.quantiles(taken, levels), levels, targets, KAPPA)


CostCritic = MeanCritic | GaussianCritic | QuantileCritic
COST_CRITICS = {"gaussian": GaussianCritic, "iqn": QuantileCritic}
