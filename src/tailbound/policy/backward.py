"""RAC's invertible backward distributional critic (section 4.2), in its `nn` class."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.policy.network import Network

NARROWEST = 0.02
Curve = Float[Array, "*batch 2"]


class CosineCritic(eqx.Module):
    """I(s, a, τ) = w·N₁·cos(πτ) + (1 − w)·N₂: the τ-quantile of the total, this step included.

    The paper leaves N₁ free. We keep it negative, or quantiles could fall as τ rises.
    """

    network: Network
    unit: Float[Array, ""]
    """The size of a typical total: the network works in multiples of it."""

    @classmethod
    def init(cls, inputs: int, hidden: Sequence[int], key: PRNGKeyArray) -> "CosineCritic":
        return cls(Network.init((inputs, *hidden, 3), 0.1, key), jnp.ones(()))

    @property
    def curve_size(self) -> int:
        return 2

    def curve(self, observation: Array, sample: Array) -> Curve:
        """The quantile function at (s, a), as its median and half its range."""
        outputs = self.network(jnp.concatenate([observation, jnp.clip(sample, -1, 1)], axis=-1))
        n1, n2, n3 = outputs[..., 0], outputs[..., 1], outputs[..., 2]
        w = jax.nn.sigmoid(n3)
        return jnp.stack([(1 - w) * n2, w * jax.nn.softplus(n1) + NARROWEST], axis=-1)

    def quantiles(self, curve: Curve, levels: Float[Array, " n"]) -> Float[Array, "*batch n"]:
        return self.unit * (curve[..., :1] - curve[..., 1:] * jnp.cos(jnp.pi * levels))

    def level(self, curve: Curve, total: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """The inverse of `quantiles`, clipped to [0, 1]."""
        cosine = (curve[..., 0] - total / self.unit) / jnp.maximum(curve[..., 1], NARROWEST)
        return jnp.arccos(jnp.clip(cosine, -1, 1)) / jnp.pi
