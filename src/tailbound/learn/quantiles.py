"""Learning a distribution by its quantiles."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tailbound.policy.network import Network

COSINES = 16


class QuantileNetwork(eqx.Module):
    """An implicit quantile network (Dabney et al., 2018): head(trunk(x) ⊙ embedding(τ))."""

    trunk: Network
    embedding: Network
    head: Network

    @classmethod
    def init(
        cls, inputs: int, width: int, key: PRNGKeyArray, columns: int = 1
    ) -> "QuantileNetwork":
        keys, narrow = jax.random.split(key, 3), max(width // 2, 1)  # the head runs once a level
        return cls(
            Network.init((inputs, width, narrow), 1.0, keys[0]),
            Network.init((COSINES, narrow), 0.3, keys[1]),
            Network.init((narrow, narrow, columns), 0.1, keys[2]),
        )

    def __call__(
        self, x: Float[Array, "*batch inputs"], levels: Float[Array, "*#batch n"]
    ) -> Float[Array, "*batch n"]:
        return self.columns(x, levels)[..., 0]

    def columns(self, x: Array, levels: Array) -> Float[Array, "*batch n columns"]:
        cosines = jnp.cos(jnp.pi * levels[..., None] * jnp.arange(COSINES))
        return self.head(self.trunk(x)[..., None, :] * (1 + self.embedding(cosines)))


def stratified_levels(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Along the last axis, one uniform level from each of n equal parts of [0, 1]."""
    return (jnp.arange(shape[-1]) + jax.random.uniform(key, shape)) / shape[-1]


def quantile_huber(
    predicted: Float[Array, "*batch n"],
    levels: Float[Array, " n"],
    targets: Float[Array, "*batch m"],
    kappa: float,
) -> Array:
    """mean |τ − 1[u < 0]|·Huber_κ(u)/κ, with u = target − prediction (RAC, equation 3).

    Errors under κ are squared, which learns expectiles: κ must be small beside the spread.
    """
    errors = targets[..., None, :] - predicted[..., None]
    size = jnp.abs(errors)
    huber = jnp.where(size <= kappa, size**2 / (2 * kappa), size - kappa / 2)
    return jnp.mean(jnp.abs(levels[:, None] - (errors < 0)) * huber)


def sampled_returns(
    costs: Float[Array, "steps slots"],
    following: Float[Array, "steps slots n"],
    ended: Bool[Array, "steps slots"],
    trace: float,
    key: PRNGKeyArray,
) -> Float[Array, "steps slots n"]:
    """Samples of the undiscounted cost to come: the distributional form of a λ-return.

    Each follows the real episode with probability `trace`, and otherwise goes on with a sample
    from the next state's distribution, `following`. Averaging the two would shrink the spread.
    """

    def back(later: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        cost, bootstrap, ended, follows = row
        sample = cost[:, None] + jnp.where(ended[:, None], 0, jnp.where(follows, later, bootstrap))
        return sample, sample

    follows = jax.random.bernoulli(key, trace, (*costs.shape, 1))
    return jax.lax.scan(back, following[-1], (costs, following, ended, follows), reverse=True)[1]
