"""The noise with which continuous actions are explored."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning, given

ENTROPY = 0.03
PACE = 200
QUIETEST = 0.02


def next_deviation(
    problem: Problem,
    settings: Learning,
    deviation: Array,
    noise: Float[Array, "steps slots size"],
    advantage: Float[Array, "steps slots"],
    progress: Array,
) -> Array:
    first, last = given(settings.first_noise), given(settings.last_noise)
    ceiling = first + (last - first) * progress**2
    slope = jnp.mean(advantage[..., None] * (noise**2 - 1)) + ENTROPY
    moved = deviation * jnp.exp(min(PACE / problem.iterations, 1) * slope)
    return jnp.clip(moved, QUIETEST * first, ceiling)
