"""A critic that gives each stream's value as a distribution over bins, learnt by cross-entropy.

Regression as classification is from Farebrother et al. (2024). We use two-hot targets, whose mean
is exact, on bins that are dense near 0, where the small chance of passing a budget lies.

Inside, the batch is the last axis, since a CPU sums over a short last axis several times slower.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.hardware.layers import product
from tailbound.policy.distributions import Categorical, Distribution, Squashed, halves_of
from tailbound.policy.encoder import Encoder, encoded
from tailbound.policy.network import Network, curved, normed_relu

BINS, LARGEST = 21, 10.0
_GRID = np.linspace(-1, 1, BINS, dtype=np.float32)
SUPPORT = LARGEST * _GRID * np.abs(_GRID)
PRIOR = -2 * np.abs(SUPPORT)
"""A new critic gives far bins little weight, as a little there would move the mean a lot."""
LARGEST_LOGIT = 60.0
CENTRING = 1e-3
"""The loss has this times (log Z)²/2 (Chowdhery et al., 2022), or logits drift into the clip."""

Logits = Float[Array, "bins ... streams batch"]


def softmax_and_mean(logits: Logits) -> tuple[Logits, Array, Array]:
    """And log Z. A clip and one product are far quicker than a maximum and two sums."""
    weights = jnp.exp(logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT))
    moments = np.stack([np.ones_like(SUPPORT), SUPPORT]) @ weights.reshape(BINS, -1)
    total, first = moments.reshape(2, *logits.shape[1:])
    unit = jax.lax.stop_gradient(1 / total)  # the slope of a ratio holds a square, which overflows
    return weights * unit, (first * unit) / (total * unit), jnp.log(total)


def two_hot(values: Float[Array, "streams batch"]) -> Logits:
    """The distribution on the two nearest bins that has this mean."""
    support = SUPPORT[:, None, None]
    gaps, offsets = np.diff(support, axis=0), values.clip(-LARGEST, LARGEST) - support
    rising, falling = offsets * (1 / np.r_[gaps[:1], gaps]), offsets * (-1 / np.r_[gaps, gaps[-1:]])
    return jnp.maximum(1 + jnp.minimum(rising, falling), 0)


class Critic(NamedTuple):
    """A continuous action is an input. Each discrete one adds its own logits to shared ones."""

    distribution: Distribution
    streams: int

    @property
    def continuous(self) -> Squashed | None:
        return halves_of(self.distribution)[0]

    @property
    def discrete(self) -> Categorical | None:
        return halves_of(self.distribution)[1]

    @property
    def cut(self) -> int:
        """Where the discrete part of a sample begins."""
        return self.continuous.size if self.continuous else 0

    def init(
        self, inputs: int, width: int, key: PRNGKeyArray, encoders: tuple[Encoder, ...] = ()
    ) -> Network:
        heads = 1 + self.distribution.size - self.cut
        sizes = inputs + self.cut, width, width, BINS * heads * self.streams
        network = Network.init(sizes, 0.01, key, encoders)
        return replace(network, hidden=tuple(w.T for w in network.hidden), output=network.output.T)

    def gradient(
        self, network: Network, inputs: Array, samples: Array, targets: Array, weights: Array
    ) -> tuple[Network, Array]:
        """That of the weighted mean cross-entropy; and the mean squared error of the values."""
        heads, back = jax.vjp(lambda network: self._heads(network, inputs, samples), network)
        chances, values, log_total = softmax_and_mean(self._chosen(heads, samples).sum(1))
        slope = chances * (1 + CENTRING * log_total) - two_hot(targets.T)
        slope = (slope * (weights / targets.size))[:, None]
        if self.discrete:
            slope = jax.lax.optimization_barrier(slope) * samples.T[self.cut :, None]
        return back(slope)[0], jnp.mean(weights * (values - targets.T) ** 2)

    def values(self, network: Network, inputs: Array, samples: Array) -> Array:
        heads = self._heads(network, inputs, samples)
        return softmax_and_mean(self._chosen(heads, samples).sum(1))[1].T

    def options(
        self, network: Network, inputs: Array, samples: Array
    ) -> Float[Array, "batch entries choices streams"]:
        """The value of each choice for each entry of a discrete action, the others as sampled."""
        heads = self._heads(network, inputs, samples)
        logits = heads.reshape(BINS, self._entries, -1, *heads.shape[2:])
        if self._entries > 1:
            chosen = self._chosen(heads, samples)[:, :, None]
            logits += chosen.sum(1, keepdims=True) - chosen
        return jnp.moveaxis(softmax_and_mean(logits)[1], -1, 0)

    @property
    def _entries(self) -> int:
        return len(self.discrete.valid) if self.discrete else 1

    def _chosen(self, heads: Logits, samples: Array) -> Float[Array, "bins entries streams batch"]:
        if not self.discrete:
            return heads
        chosen = samples[:, self.cut :].reshape(len(samples), self._entries, -1).argmax(-1).T
        grouped = heads.reshape(BINS, self._entries, -1, *heads.shape[2:])
        index = chosen[None, :, None, None]
        return jnp.take_along_axis(grouped, index, axis=2, mode="promise_in_bounds")[:, :, 0]

    def _heads(self, network: Network, inputs: Array, samples: Array) -> Logits:
        """An RMS norm before each ReLU keeps the values of unseen actions bounded."""
        x = encoded(network.encoders, inputs).T
        x = curved(x, *(c[:, None] for c in network.curves)) if network.curves else x
        x = jax.lax.optimization_barrier(jnp.r_[x, samples.T[: self.cut]] if self.cut else x)
        for weight, bias in zip(network.hidden, network.biases, strict=False):
            x = normed_relu(product(weight, x) + bias[:, None], axis=0)
        last = jnp.c_[network.output, network.biases[-1]].reshape(
            BINS, -1, self.streams, len(x) + 1
        )
        last = last.at[:, 0, :, -1].add(PRIOR[:, None])
        if self.discrete:
            last = last[:, 1:] + last[:, :1] / self._entries
        last = last.reshape(-1, len(x) + 1)
        outputs = product(last[:, :-1], x) + last[:, -1:]
        return outputs.reshape(BINS, -1, self.streams, len(inputs))
