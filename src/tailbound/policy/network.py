"""The one network shape that every method uses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.hardware import layers
from tailbound.policy.distributions import ILLEGAL
from tailbound.policy.encoder import Encoder, encoded, encoded_size


class Mask(NamedTuple):
    """Flags among the inputs, which rule out some of the last outputs: those of discrete actions.

    It is part of the network, so that every method's loss sees the policy that acts.
    """

    start: int
    counts: tuple[int, ...]

    def applied(self, inputs: Array, outputs: Array) -> Array:
        counts = np.array(self.counts)
        places = np.minimum(np.arange(counts.max()), counts[:, None] - 1)  # padding is never drawn
        flags = (self.start + (counts.cumsum() - counts)[:, None] + places).ravel()
        others, logits = outputs[..., : -len(flags)], outputs[..., -len(flags) :]
        logits = jnp.where(jnp.take(inputs, flags, axis=-1, mode="clip") > 0.5, logits, ILLEGAL)
        return jnp.concatenate([others, logits], axis=-1)


class Network(eqx.Module):
    """SiLU layers, then a linear output. Leading axes of the input are a batch."""

    hidden: tuple[Array, ...]
    output: Array
    biases: tuple[Array, ...]
    normed: bool = eqx.field(static=True, default=False)
    """Each hidden layer has an RMS norm and a ReLU instead, so weight decay cannot flatten it."""
    encoders: tuple[Encoder, ...] = ()
    mask: Mask | None = eqx.field(static=True, default=None)
    curves: tuple[Array, ...] = ()
    """If there are any, each input first passes through a learnt cubic of its own: see `curved`."""

    @classmethod
    def init(
        cls,
        sizes: Sequence[int],
        output_gain: float,
        key: PRNGKeyArray,
        encoders: tuple[Encoder, ...] = (),
    ) -> "Network":
        """Orthogonal weights (Saxe et al., 2014). `sizes` runs from the input to the output."""
        shapes = list(pairwise([encoded_size(encoders, sizes[0]), *sizes[1:]]))
        gains = [2**0.5] * (len(shapes) - 1) + [output_gain]
        *hidden, output = (
            jax.nn.initializers.orthogonal(gain)(layer_key, shape)
            for gain, shape, layer_key in zip(
                gains, shapes, jax.random.split(key, len(shapes)), strict=True
            )
        )
        biases = tuple(jnp.zeros(size) for size in sizes[1:])
        return cls(tuple(hidden), output, biases, encoders=encoders)

    def with_curves(self, inputs: int) -> "Network":
        """New ones are straight. An encoder shares its weights among pixels, so it takes none."""
        if self.curves or self.encoders:
            return self
        return replace(self, curves=(jnp.zeros(inputs),) * 3)

    @property
    def widths(self) -> list[int]:
        return [weight.shape[1] for weight in self.hidden]

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return self._through(x, jnp.matmul, jax.nn.silu)

    def for_loss(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
        """The same, but for rounding, with a faster `jax.grad`."""
        return self._through(x, layers.product, layers.silu)

    def _through(
        self, inputs: Array, times: Callable[..., Array], silu: Callable[..., Array]
    ) -> Array:
        x = curved(inputs, *self.curves) if self.curves else inputs
        x = encoded(self.encoders, x)
        for weight, bias in zip(self.hidden, self.biases, strict=False):
            x = (normed_relu if self.normed else silu)(times(x, weight) + bias)
        outputs = times(x, self.output) + self.biases[-1]
        return self.mask.applied(inputs, outputs) if self.mask else outputs


def normed_relu(x: Array, axis: int = -1) -> Array:
    """An RMS norm (Zhang and Sennrich, 2019) with no gain, and then a ReLU."""
    return jnp.maximum(x, 0) * jax.lax.rsqrt(jnp.mean(x * x, axis, keepdims=True) + 1e-5)


def curved(x: Array, a: Array, b: Array, c: Array) -> Array:
    """x + a·x + b·x² + c·x³, which stretches the part of a reading's range that matters.

    A cost often turns on one reading near a threshold, and layers that mix all readings learn that
    slowly. Gorishniy et al. (2022) embed each in many numbers; a single one keeps the layers small.
    """
    return x * (1 + a + x * (b + x * c))
