"""From a network's outputs and standard normal noise to an action.

A *sample* is the action in the learner's terms: one-hot, or a point around [−1, 1].
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.envs.actions import Actions

Outputs = Float[Array, "*batch size"]

ILLEGAL = -1e9
"""The output for a masked action. No noise can make up for it."""


@dataclass(frozen=True)
class Gaussian:
    """A normal around the outputs, with the temperature as its deviation, clipped to the Box."""

    actions: Actions

    @property
    def size(self) -> int:
        return self.actions.size - len(self.actions.counts)

    @property
    def outputs(self) -> int:
        return self.size

    def sample(self, outputs: Outputs, noise: Outputs, temperature: Array) -> Outputs:
        return outputs + temperature * noise

    def action(self, sample: Float[Array, " size"]) -> Array:
        actions, own = self.actions, ~self.actions.unordered
        low, high, whole = (np.array(x)[own] for x in (actions.low, actions.high, actions.whole))
        # Half a unit more on each side gives the two end values a full share.
        radius = (high - low + whole) / 2
        action = (low + high) / 2 + radius * sample
        rounded = jnp.where(whole, jnp.round(action), action) if whole.any() else action
        return jnp.clip(rounded, low, high)

    def log_probability(self, outputs: Outputs, sample: Outputs, temperature: Array) -> Array:
        standard = (sample - outputs) / temperature
        return -jnp.sum(standard**2 / 2 + jnp.log(temperature * math.sqrt(math.tau)), axis=-1)

    def divergence(self, old: Outputs, new: Outputs, temperature: Array) -> Array:
        """KL(old ‖ new)."""
        return jnp.sum(((new - old) / temperature) ** 2, axis=-1) / 2

    def regulariser(self, outputs: Outputs, barrier: Array) -> Array:
        """0.1·((|μ| − 1)⁺)²: far past the clip, no sample would show the way back."""
        return 0.1 * jnp.mean(jnp.maximum(jnp.abs(outputs) - 1, 0) ** 2)


@dataclass(frozen=True)
class Squashed:
    """tanh of a normal whose mean and deviation are both outputs (Haarnoja et al., 2018).

    The means come first. The temperature multiplies the deviation.
    """

    actions: Actions

    @property
    def size(self) -> int:
        return Gaussian(self.actions).size

    @property
    def outputs(self) -> int:
        return 2 * self.size

    def sample(self, outputs: Array, noise: Outputs, temperature: Array) -> Outputs:
        return self.draw(outputs, temperature * noise)[0]

    def draw(self, outputs: Array, noise: Outputs) -> tuple[Outputs, Array]:
        """A sample at temperature 1, and its log density."""
        mean, log_deviation = self.parts(outputs)
        free = mean + jnp.exp(log_deviation) * noise
        log_slope = 2 * (math.log(2) - free - jax.nn.softplus(-2 * free))  # of tanh, stably
        logs = noise**2 / 2 + log_deviation + math.log(math.tau) / 2 + log_slope
        return jnp.tanh(free), -jnp.sum(logs, axis=-1)

    def action(self, sample: Float[Array, " size"]) -> Array:
        return Gaussian(self.actions).action(sample)

    def log_probability(self, outputs: Array, sample: Outputs, temperature: Array) -> Array:
        mean, log_deviation = self.parts(outputs)
        inside = jnp.clip(sample, -1 + 1e-6, 1 - 1e-6)
        deviation = temperature * jnp.exp(log_deviation)
        free = Gaussian(self.actions).log_probability(mean, jnp.arctanh(inside), deviation)
        return free - jnp.sum(jnp.log1p(-(inside**2)), axis=-1)

    def parts(self, outputs: Array) -> tuple[Outputs, Outputs]:
        """The log deviation lies softly within (−6, 1), and starts near 0."""
        return outputs[..., : self.size], 7 * jax.nn.sigmoid(outputs[..., self.size :] + 1.5) - 6


@dataclass(frozen=True)
class Categorical:
    """One softmax for each entry of the action, padded to the same number of values."""

    actions: Actions
    masked: bool = False
    """Some outputs may be `ILLEGAL`."""

    @property
    def valid(self) -> np.ndarray:
        counts = np.array(self.actions.counts)
        return np.arange(counts.max()) < counts[:, None]

    @property
    def size(self) -> int:
        return self.valid.size

    @property
    def outputs(self) -> int:
        return self.size

    def allowed(self, outputs: Outputs) -> Any:
        """Which values each entry may take, with the axes (..., entries, values)."""
        return self._grouped(outputs) > ILLEGAL / 2 if self.masked else self.valid

    def sample(self, outputs: Outputs, noise: Outputs, temperature: Array) -> Outputs:
        """The Gumbel-max trick, which is exactly greedy at temperature 0."""
        uniform = jnp.clip(0.5 + 0.5 * jax.lax.erf(noise / math.sqrt(2)), 1e-7, 1 - 1e-7)
        scores = self._grouped(outputs - temperature * jnp.log(-jnp.log(uniform)))
        chosen = jnp.argmax(scores, axis=-1, keepdims=True) == np.arange(scores.shape[-1])
        return chosen.astype(outputs.dtype).reshape(outputs.shape)

    def action(self, sample: Float[Array, " size"]) -> Array:
        values = np.array(self.actions.low)[self.actions.unordered, None] + np.arange(
            self.valid.shape[1]
        )
        return jnp.sum(sample.reshape(self.valid.shape) * values, axis=-1)

    def log_probability(self, outputs: Outputs, sample: Outputs, temperature: Array) -> Array:
        return jnp.sum(sample * self.log_softmax(outputs / temperature), axis=-1)

    def divergence(self, old: Outputs, new: Outputs, temperature: Array) -> Array:
        """KL(old ‖ new)."""
        logs = self.log_softmax(old / temperature)
        return jnp.sum(jnp.exp(logs) * (logs - self.log_softmax(new / temperature)), axis=-1)

    def regulariser(self, outputs: Outputs, barrier: Array) -> Array:
        """−barrier·mean log π. Unlike entropy, it still pulls on an action that is nearly lost."""
        return -barrier * jnp.mean(self.log_softmax(outputs)) / self.valid.mean()

    def _grouped(self, outputs: Outputs) -> Array:
        grouped = outputs.reshape(*outputs.shape[:-1], *self.valid.shape)
        return grouped if self.valid.all() else jnp.where(self.valid, grouped, -1e30)

    def log_softmax(self, outputs: Outputs) -> Outputs:
        logs = jax.nn.log_softmax(self._grouped(outputs))
        return jnp.where(self.allowed(outputs), logs, 0).reshape(outputs.shape)


@dataclass(frozen=True)
class Mixed:
    """Continuous entries, and then discrete ones, drawn independently at one temperature."""

    continuous: Gaussian | Squashed
    discrete: Categorical

    @property
    def size(self) -> int:
        return self.continuous.size + self.discrete.size

    @property
    def outputs(self) -> int:
        return self.continuous.outputs + self.discrete.size

    def sample(self, outputs: Array, noise: Outputs, temperature: Array) -> Outputs:
        each = self._each(outputs, noise)
        return jnp.concatenate([part.sample(*own, temperature) for part, *own in each], axis=-1)

    def action(self, sample: Float[Array, " size"]) -> Array:
        left = [part.action(own) for part, own in self._each(sample)]
        pieces = []
        for part in self.discrete.actions.parts:
            kind, count = int(part.categorical), math.prod(part.shape)
            pieces.append(left[kind][:count])
            left[kind] = left[kind][count:]
        return jnp.concatenate(pieces)

    def log_probability(self, outputs: Array, sample: Outputs, temperature: Array) -> Any:
        return sum(p.log_probability(*own, temperature) for p, *own in self._each(outputs, sample))

    def divergence(self, old: Outputs, new: Outputs, temperature: Array) -> Any:
        return sum(part.divergence(*own, temperature) for part, *own in self._each(old, new))

    def regulariser(self, outputs: Outputs, barrier: Array) -> Any:
        return sum(part.regulariser(own, barrier) for part, own in self._each(outputs))

    def _each(self, *arrays: Array) -> list[Any]:
        cut = -self.discrete.size
        return [
            (self.continuous, *(x[..., :cut] for x in arrays)),
            (self.discrete, *(x[..., cut:] for x in arrays)),
        ]


Distribution = Gaussian | Squashed | Categorical | Mixed


def distribution_for(actions: Actions, squashed: bool = False, masked: bool = False) -> Any:
    continuous, discrete = (
        (Squashed if squashed else Gaussian)(actions),
        Categorical(actions, masked),
    )
    if actions.mixed:
        return Mixed(continuous, discrete)
    return discrete if actions.categorical else continuous


def halves_of(distribution: Distribution) -> tuple[Any, Categorical | None]:
    """Its continuous part and its discrete one, or None for one that it lacks."""
    if isinstance(distribution, Mixed):
        return distribution.continuous, distribution.discrete
    return (None, distribution) if isinstance(distribution, Categorical) else (distribution, None)
