"""Cumulative means and deviations, which make the units of every input irrelevant."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.hardware.chunks import mean_of_rows

CLIP = 5.0
ROUNDING = 1e-6


class Normaliser(eqx.Module):
    count: Float[Array, ""]
    mean: Float[Array, " size"]
    deviation: Float[Array, " size"]
    kept: range = eqx.field(static=True, default=range(0))
    """These inputs pass unchanged."""

    @classmethod
    def init(cls, size: int) -> "Normaliser":
        return cls(jnp.zeros(()), jnp.zeros(size), jnp.zeros(size))

    @property
    def scale(self) -> Float[Array, " size"]:
        """1 / deviation, or 0 for an input that never varied: nothing was learnt about it."""
        varies = self.deviation > ROUNDING * jnp.abs(self.mean)
        return jnp.where(varies, 1 / jnp.where(varies, self.deviation, 1), 0)

    def __call__(self, x: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
        scaled = jnp.clip((x - self.mean) * self.scale, -CLIP, CLIP)
        return (
            jnp.where(np.isin(range(len(self.mean)), self.kept), x, scaled) if self.kept else scaled
        )

    def updated(
        self, x: Float[Array, "steps slots size"], recency: float | Array = 0.0
    ) -> "Normaliser":
        """The parallel update of Chan, Golub and LeVeque (1979).

        The n-th input has a weight of about n to the power `recency`.
        """
        added = x.shape[0] * x.shape[1]
        # Measuring from a real value keeps a constant's deviation at exactly zero in float32.
        origin = jnp.where(self.count > 0, self.mean, x[0, 0])
        moments = mean_of_rows(lambda x: jnp.concatenate([x - origin, (x - origin) ** 2], -1), x)
        shift, square = jnp.split(moments, 2)
        variance = jnp.maximum(square - shift**2, 0)
        share = added / (self.count / (1 + recency) + added)
        pooled = (1 - share) * (self.deviation**2 + share * shift**2) + share * variance
        return Normaliser(self.count + added, origin + share * shift, jnp.sqrt(pooled), self.kept)

    def passing(self, last: int) -> "Normaliser":
        """With the `last` few inputs only clipped, as they are of about unit size already."""
        moved = np.arange(len(self.mean)) < len(self.mean) - last
        deviation = jnp.where(moved, self.deviation, 1)
        return Normaliser(self.count, self.mean * moved, deviation, self.kept)

    def towards(self, other: "Normaliser", share: Array | float) -> "Normaliser":
        """That share of the way. The whole way gives `other` exactly."""
        mean = other.mean + (1 - share) * (self.mean - other.mean)
        deviation = other.deviation + (1 - share) * (self.deviation - other.deviation)
        return Normaliser(other.count, mean, deviation, self.kept)
