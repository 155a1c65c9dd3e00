"""A small convolutional encoder of an image: patches, and then their neighbourhoods."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.images import Image

MOST_PATCHES, FILTERS, KERNEL, STRIDE = 12, 16, 3, 2
"""An image is cut into at most this many patches a side, so its cost grows only with its pixels."""


class Encoder(eqx.Module):
    """Both layers are products with gathered pixels, which a CPU differentiates quickly."""

    image: Image = eqx.field(static=True)
    starts: tuple[int, ...] = eqx.field(static=True)
    """Where in the inputs the image is, and each memory of it. They are read as more channels."""
    weights: tuple[Array, Array]
    biases: tuple[Array, Array]

    @classmethod
    def init(cls, image: Image, starts: tuple[int, ...], key: PRNGKeyArray) -> "Encoder":
        rows, columns = _patch(image)
        inputs = rows * columns * image.channels * len(starts), KERNEL**2 * FILTERS
        draw, keys = jax.nn.initializers.he_normal(), jax.random.split(key)
        first, second = (draw(k, (size, FILTERS)) for k, size in zip(keys, inputs, strict=True))
        return cls(image, starts, (first, second), (jnp.zeros(FILTERS), jnp.zeros(FILTERS)))

    @property
    def size(self) -> int:
        return FILTERS * len(_neighbourhoods(*_grid(self.image)))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch size"]:
        patches = jnp.concatenate([self._patches(x, start) for start in self.starts], axis=-1)
        cells = jax.nn.relu(patches @ self.weights[0] + self.biases[0])
        near = jnp.take(cells, _neighbourhoods(*_grid(self.image)), axis=-2, mode="clip")
        near = near.reshape(*near.shape[:-2], -1)
        return jax.nn.relu(near @ self.weights[1] + self.biases[1]).reshape(*x.shape[:-1], -1)

    def _patches(self, x: Array, start: int) -> Float[Array, "*batch patches pixels"]:
        return jnp.take(x, start + _pixels(self.image), axis=-1, mode="clip")


def encoded(encoders: Sequence[Encoder], x: Array) -> Array:
    """The features of each image, and then all other inputs."""
    if not encoders:
        return x
    others = plain_inputs(encoders, x.shape[-1])
    rest = [jnp.take(x, others, axis=-1, mode="clip")] if len(others) else []
    return jnp.concatenate([*(encoder(x) for encoder in encoders), *rest], axis=-1)


def plain_inputs(encoders: Sequence[Encoder], inputs: int) -> np.ndarray:
    plain = np.ones(inputs, bool)
    for encoder in encoders:
        for start in encoder.starts:
            plain[start : start + encoder.image.size] = False
    return np.flatnonzero(plain)


def encoded_size(encoders: Sequence[Encoder], inputs: int) -> int:
    return sum(encoder.size for encoder in encoders) + len(plain_inputs(encoders, inputs))


def _patch(image: Image) -> tuple[int, int]:
    return -(-image.height // MOST_PATCHES), -(-image.width // MOST_PATCHES)


def _grid(image: Image) -> tuple[int, int]:
    rows, columns = _patch(image)
    return -(-image.height // rows), -(-image.width // columns)


def _pixels(image: Image) -> Any:
    """The entries of each patch."""
    _, height, width, channels, first = image
    entries = np.arange(image.size).reshape(
        (channels, height, width) if first else (height, width, channels)
    )
    patch = _patch(image)
    return _windows(np.moveaxis(entries, 0, -1) if first else entries, patch, patch)


def _neighbourhoods(rows: int, columns: int) -> Any:
    cells = np.arange(rows * columns).reshape(rows, columns, 1)
    return _windows(cells, (KERNEL, KERNEL), (STRIDE, STRIDE))


def _windows(entries: np.ndarray, size: tuple[int, int], stride: tuple[int, int]) -> np.ndarray:
    """A row for each window. The last ones are moved in to end at the edge, so nothing is lost."""
    rows, columns = (
        np.minimum(np.arange(0, length - side + step, step), length - side)[:, None]
        + np.arange(side)
        for length, side, step in zip(entries.shape, size, stride, strict=False)
    )
    windows = entries[rows[:, None, :, None], columns[None, :, None, :]]
    return windows.reshape(len(rows) * len(columns), -1)
