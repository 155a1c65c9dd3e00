"""Networks on many rows, arranged so that a CPU works from its cache. A GPU takes them whole."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tailbound.hardware.devices import on_cpu
from tailbound.hardware.lanes import MOST_LANES, in_pieces, lane_count

ROWS, TEAM = 512, MOST_LANES // 2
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
    return _each_chunk(lambda chunk: function(chunk).mean(axis=0), x).mean(axis=0)


def _divides(x: Array) -> bool:
    return on_cpu() and x.size >= CACHED and x.shape[0] * x.shape[1] % (2 * ROWS) == 0


def _each_chunk(function: Callable[[Array], Array], x: Array) -> Array:
    chunks = x.reshape(-1, ROWS, x.shape[2])
    # No chunk depends on its piece, and the last piece is filled up with repeats.
    pieces = max(lane_count(), 2)
    places = jnp.arange(-(-len(chunks) // pieces) * pieces).clip(0, len(chunks) - 1)
    results = in_pieces(
        lambda own: jax.lax.map(lambda i: function(chunks[i]), own), places.reshape(pieces, -1)
    )
    # What XLA fused with this would be summed in another order for each number of lanes.
    return jax.lax.optimization_barrier(results.reshape(-1, *results.shape[2:])[: len(chunks)])


def mean_in_chunks(mean_over: Callable[[Array], Any], rows: Int[Array, " rows"]) -> Any:
    """The same as `mean_over(rows)`."""
    if len(rows) % ROWS or len(rows) == ROWS or not on_cpu():
        return mean_over(rows)
    chunks, mean_over = rows.reshape(-1, ROWS), jax.jit(mean_over)  # so that it is traced once

    def add(total: Any, chunk: Array) -> tuple[Any, None]:
        return jax.tree.map(lambda a, b: a + b / len(chunks), total, mean_over(chunk)), None

    zeros = jax.tree.map(jnp.zeros_like, mean_over.eval_shape(chunks[0]))
    if len(chunks) % TEAM or len(chunks) < 2 * TEAM:
        return jax.lax.scan(add, zeros, chunks)[0]
    parts = in_pieces(lambda own: jax.lax.scan(add, zeros, own)[0], chunks.reshape(TEAM, -1, ROWS))
    return jax.tree.map(lambda x: reduce(jnp.add, x), parts)
