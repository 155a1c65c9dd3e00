"""JAX's random keys, which NumPy cannot hold."""

from typing import Any

import jax
import numpy as np


def is_key(leaf: Any) -> bool:
    return jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_numbers(leaf: Any) -> np.ndarray:
    """The array itself, or the bits of its random keys."""
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
