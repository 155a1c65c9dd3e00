"""Networks on many rows, arranged so that a CPU works from its cache. A GPU takes them whole."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tailbound.hardware.devices import on_cpu
from tailbound.hardware.lanes import halves

ROWS = 512
CACHED = 2**18
"""So many numbers fit in the cache as they are."""


def in_chunks(
    function: Callable[[Array], Array], x: Float[Array, "steps slots inputs"]
) -> Float[Array, "steps slots outputs"]:
    """`function` must treat each row by itself."""
    if not _divides(x):
        return function(x)
    return _each_chunk(function, x).reshape(*x.shape[:2], -1)


def mean_of_rows(
    function: Callable[[Array], Array], x: Float[Array, "steps slots inputs"]
) -> Float[Array, " outputs"]:
    """`function(x).mean((0, 1))`, without a copy of the whole."""
    if not _divides(x):
        return function(x).mean(axis=(0, 1))
    return _each_chunk(lambda chunk: function(chunk).mean(axis=0), x).mean(axis=(0, 1))


def _divides(x: Array) -> bool:
    return on_cpu() and x.size >= CACHED and x.shape[0] * x.shape[1] % (2 * ROWS) == 0


def _each_chunk(function: Callable[[Array], Array], x: Array) -> Array:
    chunks = x.reshape(-1, ROWS, x.shape[2])
    places = jnp.arange(len(chunks)).reshape(2, -1)
    return halves(lambda half: jax.lax.map(lambda i: function(chunks[i]), half), places)


def mean_in_chunks(mean_over: Callable[[Array], Any], rows: Int[Array, " rows"]) -> Any:
    """The same as `mean_over(rows)`."""
    if len(rows) % ROWS or len(rows) == ROWS or not on_cpu():
        return mean_over(rows)
    chunks, mean_over = rows.reshape(-1, ROWS), jax.jit(mean_over)  # so that it is traced once

    def add(total: Any, chunk: Array) -> tuple[Any, None]:
        return jax.tree.map(lambda a, b: a + b / len(chunks), total, mean_over(chunk)), None

    zeros = jax.tree.map(jnp.zeros_like, mean_over.eval_shape(chunks[0]))
    return jax.lax.scan(add, zeros, chunks)[0]
