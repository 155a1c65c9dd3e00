"""The step of TRPO (Schulman et al., 2015), for any gain and any divergence."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array

Parameters = TypeVar("Parameters")

ITERATIONS, DAMPING = 10, 0.1
TRIES, SHRINK = 10, 0.8


def natural_step(
    gain: Callable[[Array], Array],
    divergence: Callable[[Array], Array],
    start: Array,
    radius: Array | float,
) -> Array:
    """√(2δ / xᵀHx)·x, where Hx = ∇gain, and H is the divergence's Hessian plus 0.1·I.

    Ten iterations of conjugate gradients find x, from products with H alone.
    """
    curvature = jax.linearize(jax.grad(divergence), start)[1]

    def damped(vector: Array) -> Array:
        return curvature(vector) + DAMPING * vector

    direction = cg(damped, jax.grad(gain)(start), maxiter=ITERATIONS)[0]
    return direction * jnp.sqrt(2 * radius / jnp.maximum(direction @ damped(direction), 1e-20))


def step_within(
    gain: Callable[[Parameters], Array],
    divergence: Callable[[Parameters], Array],
    parameters: Parameters,
    radius: Array | float,
) -> Parameters:
    """The longest of ten shrinking natural steps that gains and keeps within `radius`, or none."""
    start, rebuilt = ravel_pytree(parameters)
    flat_gain, flat_divergence = (lambda x, f=f: f(rebuilt(x)) for f in (gain, divergence))
    step, before = natural_step(flat_gain, flat_divergence, start, radius), flat_gain(start)

    def point(tries: Any) -> Array:
        return start + SHRINK**tries * step

    def refused(tries: Array) -> Array:
        fine = (flat_divergence(point(tries)) <= radius) & (flat_gain(point(tries)) > before)
        return ~fine & (tries < TRIES)

    tries = jax.lax.while_loop(refused, lambda tries: tries + 1, jnp.int32(0))
    return rebuilt(jnp.where(tries < TRIES, point(tries), start))
