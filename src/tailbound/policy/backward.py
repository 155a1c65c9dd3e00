"""RAC's invertible backward distributional critics (section 4.2).

I(s, a, τ) is the τ-quantile of the cost so far, this step included. Each class gives that
function of τ as a *curve* of a few numbers. `quantiles` reads the curve, and `level` inverts it,
clipped to [0, 1].
"""

from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.policy.network import Network

NARROWEST = 0.02
"""The least spread, as a share of a typical total, so that a sure cost still has an inverse."""
PIECES = 8

Pair = Float[Array, "*batch inputs"]
Curve = Float[Array, "*batch curve"]
Levels = Float[Array, "*#batch n"]
Totals = Float[Array, "*batch"]


def pair(observation: Array, sample: Array) -> Pair:
    return jnp.concatenate([observation, jnp.clip(sample, -1, 1)], axis=-1)


class LinearCritic(eqx.Module):
    """I = w·[s, a] + b + w_τ·τ. The paper leaves w_τ free; we keep it positive."""

    name: ClassVar[str] = "linear"
    curve_size: ClassVar[int] = 2
    network: Network
    slope: Float[Array, "1"]

    @classmethod
    def init(cls, inputs: int, hidden: Sequence[int], key: PRNGKeyArray) -> "LinearCritic":
        return cls(Network.init((inputs, 1), 0.1, key), jnp.zeros(1))

    def curve(self, pair: Pair) -> Curve:
        median = self.network(pair)
        slope = jnp.broadcast_to(jax.nn.softplus(self.slope) + NARROWEST, median.shape)
        return jnp.concatenate([median, slope], axis=-1)

    def quantiles(self, curve: Curve, levels: Levels) -> Levels:
        return curve[..., :1] + curve[..., 1:] * (levels - 0.5)

    def level(self, curve: Curve, total: Totals) -> Totals:
        return jnp.clip(0.5 + (total - curve[..., 0]) / _floored(curve[..., 1]), 0, 1)


class CosineCritic(eqx.Module):
    """I = w·N₁·cos(πτ) + (1 − w)·N₂. We keep N₁ negative, or quantiles could fall as τ rises."""

    name: ClassVar[str] = "nn"
    curve_size: ClassVar[int] = 2
    network: Network

    @classmethod
    def init(cls, inputs: int, hidden: Sequence[int], key: PRNGKeyArray) -> "CosineCritic":
        return cls(Network.init((inputs, *hidden, 3), 0.1, key))

    def curve(self, pair: Pair) -> Curve:
        """The median, and half the range."""
        outputs = self.network(pair)
        n1, n2, w = outputs[..., 0], outputs[..., 1], jax.nn.sigmoid(outputs[..., 2])
        return jnp.stack([(1 - w) * n2, w * jax.nn.softplus(n1) + NARROWEST], axis=-1)

    def quantiles(self, curve: Curve, levels: Levels) -> Levels:
        return curve[..., :1] - curve[..., 1:] * jnp.cos(jnp.pi * levels)

    def level(self, curve: Curve, total: Totals) -> Totals:
        cosine = (curve[..., 0] - total) / _floored(curve[..., 1])
        return jnp.arccos(jnp.clip(cosine, -1, 1)) / jnp.pi


class SplineCritic(eqx.Module):
    """Ours: straight between the quantiles at τ = 0, 1/K, …, 1, which rise by softplus terms.

    The other two are symmetric about the median, so on a skewed cost they put a whole tail at 1.
    """

    name: ClassVar[str] = "spline"
    curve_size: ClassVar[int] = 1 + PIECES
    network: Network

    @classmethod
    def init(cls, inputs: int, hidden: Sequence[int], key: PRNGKeyArray) -> "SplineCritic":
        return cls(Network.init((inputs, *hidden, 1 + PIECES), 0.1, key))

    def curve(self, pair: Pair) -> Curve:
        """The least total, then the rise of each piece."""
        outputs = self.network(pair)
        rises = (jax.nn.softplus(outputs[..., 1:]) + NARROWEST) / PIECES
        return jnp.concatenate([outputs[..., :1], rises], axis=-1)

    def quantiles(self, curve: Curve, levels: Levels) -> Levels:
        climbed = jnp.clip(PIECES * levels[..., None] - np.arange(PIECES), 0, 1)
        return curve[..., :1] + jnp.einsum("...k,...nk->...n", curve[..., 1:], climbed)

    def level(self, curve: Curve, total: Totals) -> Totals:
        knots = curve @ np.triu(np.ones((1 + PIECES, PIECES), np.float32))
        return jnp.clip((total[..., None] - knots) / _floored(curve[..., 1:]), 0, 1).mean(axis=-1)


def _floored(spread: Array) -> Array:
    """A memory starts as zeros, which is no curve yet."""
    return jnp.maximum(spread, NARROWEST / PIECES)


BackwardCritic = LinearCritic | CosineCritic | SplineCritic
CLASSES = {critic.name: critic for critic in (LinearCritic, CosineCritic, SplineCritic)}
