"""Networks on many rows, arranged so that a CPU works from its cache. A GPU takes them whole."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tailbound.hardware.devices import on_cpu
from tailbound.hardware.lanes import halves

ROWS = 512


def in_chunks(
    function: Callable[[Array], Array], x: Float[Array, "steps slots inputs"]
) -> Float[Array, "steps slots outputs"]:
    """`function` must treat each row by itself."""
    if x.shape[1] % ROWS or x.shape[0] * x.shape[1] % (2 * ROWS) or not on_cpu():
        return function(x)
    chunks = x.reshape(2, -1, ROWS, x.shape[2])
    return halves(lambda half: jax.lax.map(function, half), chunks).reshape(*x.shape[:2], -1)


def mean_in_chunks(mean_over: Callable[[Array], Any], rows: Int[Array, " rows"]) -> Any:
    """The same as `mean_over(rows)`."""
    if len(rows) % ROWS or len(rows) == ROWS or not on_cpu():
        return mean_over(rows)
    chunks, mean_over = rows.reshape(-1, ROWS), jax.jit(mean_over)  # so that it is traced once

    def add(total: Any, chunk: Array) -> tuple[Any, None]:
        return jax.tree.map(lambda a, b: a + b / len(chunks), total, mean_over(chunk)), None

    zeros = jax.tree.map(jnp.zeros_like, mean_over.eval_shape(chunks[0]))
    return jax.lax.scan(add, zeros, chunks)[0]


def product(x: Float[Array, "rows inputs"], weight: Array) -> Float[Array, "rows outputs"]:
    """x @ weight, for a loss: with a faster gradient on a CPU, and fewer digits on a GPU."""
    return _product(x, weight) if on_cpu() else jnp.matmul(x, weight, precision="default")


def _gradients(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    # XLA would fold each transpose into its product, and then use a slower routine for that.
    x, weight = (jax.lax.optimization_barrier(matrix.T) for matrix in saved)
    return slope @ weight, x @ slope


_product = jax.custom_vjp(lambda x, weight: x @ weight)
_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _gradients)
