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
from tailbound.policy.distributions import Categorical, Squashed
from tailbound.policy.network import Network, normed_relu

BINS, LARGEST = 21, 10.0
_GRID = np.linspace(-1, 1, BINS, dtype=np.float32)
SUPPORT = LARGEST * _GRID * np.abs(_GRID)
PRIOR = -2 * np.abs(SUPPORT)
"""A new critic gives far bins little weight, as a little there would move the mean a lot."""
LARGEST_LOGIT = 60.0

Logits = Float[Array, "bins ... streams batch"]


def softmax_and_mean(logits: Logits) -> tuple[Logits, Float[Array, "... streams batch"]]:
    """A clip and one product are far quicker than a maximum and two sums."""
    weights = jnp.exp(logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT))
    moments = np.stack([np.ones_like(SUPPORT), SUPPORT]) @ weights.reshape(BINS, -1)
    total, first = moments.reshape(2, *logits.shape[1:])
    return weights * (1 / total), first / total


def two_hot(values: Float[Array, "streams batch"]) -> Logits:
    """The distribution on the two nearest bins that has this mean."""
    support = SUPPORT[:, None, None]
    gaps, offsets = np.diff(support, axis=0), values.clip(-LARGEST, LARGEST) - support
    rising, falling = offsets * (1 / np.r_[gaps[:1], gaps]), offsets * (-1 / np.r_[gaps, gaps[-1:]])
    return jnp.maximum(1 + jnp.minimum(rising, falling), 0)


class Critic(NamedTuple):
    """A continuous action is an input. Each discrete one adds its own logits to shared ones."""

    distribution: Squashed | Categorical
    streams: int

    def init(self, inputs: int, width: int, key: PRNGKeyArray) -> Network:
        size, discrete = self.distribution.size, isinstance(self.distribution, Categorical)
        inputs, heads = (inputs, 1 + size) if discrete else (inputs + size, 1)
        network = Network.init((inputs, width, width, BINS * heads * self.streams), 0.01, key)
        return replace(network, hidden=tuple(w.T for w in network.hidden), output=network.output.T)

    def gradient(
        self, network: Network, inputs: Array, samples: Array, targets: Array, weights: Array
    ) -> tuple[Network, Array]:
        """That of the weighted mean cross-entropy; and the mean squared error of the values."""
        heads, back = jax.vjp(lambda network: self._heads(network, inputs, samples), network)
        chances, values = softmax_and_mean(self._chosen(heads, samples).sum(1))
        slope = ((chances - two_hot(targets.T)) * (weights / targets.size))[:, None]
        if isinstance(self.distribution, Categorical):
            slope = jax.lax.optimization_barrier(slope) * samples.T[:, None]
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
        return self.distribution.actions.size if isinstance(self.distribution, Categorical) else 1

    def _chosen(self, heads: Logits, samples: Array) -> Float[Array, "bins entries streams batch"]:
        if isinstance(self.distribution, Squashed):
            return heads
        chosen = samples.reshape(len(samples), self._entries, -1).argmax(-1).T
        grouped = heads.reshape(BINS, self._entries, -1, *heads.shape[2:])
        index = chosen[None, :, None, None]
        return jnp.take_along_axis(grouped, index, axis=2, mode="promise_in_bounds")[:, :, 0]

    def _heads(self, network: Network, inputs: Array, samples: Array) -> Logits:
        """An RMS norm before each ReLU keeps the values of unseen actions bounded."""
        discrete = isinstance(self.distribution, Categorical)
        x = jax.lax.optimization_barrier(inputs.T if discrete else jnp.r_[inputs.T, samples.T])
        for weight, bias in zip(network.hidden, network.biases, strict=False):
            x = normed_relu(product(weight, x) + bias[:, None], axis=0)
        last = jnp.c_[network.output, network.biases[-1]].reshape(
            BINS, -1, self.streams, len(x) + 1
        )
        last = last.at[:, 0, :, -1].add(PRIOR[:, None])
        if discrete:
            last = last[:, 1:] + last[:, :1] / self._entries
        last = last.reshape(-1, len(x) + 1)
        outputs = product(last[:, :-1], x) + last[:, -1:]
        return outputs.reshape(BINS, -1, self.streams, len(inputs))
