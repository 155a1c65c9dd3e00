"""The two operations of a network, with gradients that XLA runs faster than those it derives."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tailbound.hardware.devices import on_cpu

NARROW = 4


def product(x: Float[Array, "rows inputs"], weight: Array) -> Float[Array, "rows outputs"]:
    """x @ weight. A GPU keeps only three digits of it."""
    return _product(x, weight) if on_cpu() else jnp.matmul(x, weight, precision="default")


def _gradients(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    x, weight = saved
    if slope.shape[1] <= NARROW:  # a column at a time needs no transpose
        back = sum(column[:, None] * row for column, row in zip(slope.T, weight.T, strict=True))
        return jnp.asarray(back), jnp.stack([column @ x for column in slope.T], axis=1)
    # XLA would fold each transpose into its product, and then use a slower routine for that.
    x, weight = (jax.lax.optimization_barrier(matrix.T) for matrix in saved)
    return slope @ weight, x @ slope


_product = jax.custom_vjp(lambda x, weight: x @ weight)
_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _gradients)


@jax.custom_jvp
def silu(x: Array) -> Array:
    return jax.nn.silu(x)


@silu.defjvp
def _silu_and_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """(x·σ)′ = σ + x·σ·(1 − σ). As a tanh, σ takes one pass over memory."""
    sigmoid = 0.5 + 0.5 * jnp.tanh(0.5 * primals[0])
    value = primals[0] * sigmoid
    return value, tangents[0] * (sigmoid + value * (1 - sigmoid))
