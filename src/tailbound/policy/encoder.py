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
    """Both layers are products with gathered pixels. A CPU is quickest with the batch last."""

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
        first, second = (draw(k, (size, FILTERS)).T for k, size in zip(keys, inputs, strict=True))
        return cls(image, starts, (first, second), (jnp.zeros(FILTERS), jnp.zeros(FILTERS)))

    @property
    def size(self) -> int:
        return FILTERS * len(_neighbourhoods(*_grid(self.image)))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch size"]:
        columns = x.reshape(-1, x.shape[-1]).T if x.ndim > 1 else x
        pixels = np.concatenate([start + _pixels(self.image).T for start in self.starts])
        cells = self._layer(0, jnp.take(columns, pixels, axis=0, mode="clip"))
        near = jnp.take(cells, _neighbourhoods(*_grid(self.image)).T, axis=1, mode="clip")
        features = self._layer(1, near.reshape(-1, *near.shape[2:]))
        features = features.reshape(self.size, *columns.shape[1:])
        return features.T.reshape(*x.shape[:-1], self.size)

    def _layer(self, index: int, x: Float[Array, "inputs ..."]) -> Float[Array, "filters ..."]:
        sums = self.weights[index] @ x.reshape(len(x), -1) + self.biases[index][:, None]
        return jax.nn.relu(sums).reshape(FILTERS, *x.shape[1:])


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
