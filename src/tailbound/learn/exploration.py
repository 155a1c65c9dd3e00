"""The noise with which continuous actions are explored.

It follows a falling schedule, because a freely learnt deviation either grows without end or
stops exploring early. It leaves the schedule, downwards, only while the noise itself is what
does the harm, as under a limit on effort.
"""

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
    """log σ moves by mean(A·(z² − 1)) + 0.03: the policy gradient, with an entropy bonus."""
    slope = jnp.mean(advantage[..., None] * (noise**2 - 1)) + ENTROPY
    moved = deviation * jnp.exp(min(PACE / problem.iterations, 1) * slope)
    most = _scheduled(settings, progress)
    return jnp.clip(moved, QUIETEST * most, most)


def share_of_most(settings: Learning, deviation: Array, progress: Array) -> Array:
    return jnp.minimum(deviation / _scheduled(settings, progress), 1)


def _scheduled(settings: Learning, progress: Array) -> Array:
    first, last = given(settings.first_noise), given(settings.last_noise)
    return first + (last - first) * progress**2
