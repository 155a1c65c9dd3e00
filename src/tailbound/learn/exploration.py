"""The temperature at which actions are explored."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning, given
from tailbound.risk.constraint import limits_of

ENTROPY = 0.03
PACE = 200
QUIETEST = 0.02


def next_deviation(
    problem: Problem,
    settings: Learning,
    deviation: Array,
    log_probabilities: Float[Array, "steps slots"],
    advantage: Float[Array, "steps slots"],
    progress: Array,
) -> Array:
    """log σ moves by mean(A·(z² − 1)) + 0.03: the policy gradient, with an entropy bonus.

    A falling schedule caps it, because a free deviation can grow without end. The bonus holds it
    on that cap unless the noise itself does the harm, as under a limit on effort.
    """
    # The mean z² of each action is in its log density, which saves running the policy again.
    squares = -2 * log_probabilities / problem.actions.size - jnp.log(math.tau * deviation**2)
    # Beside a discrete part it cannot be told, so there the noise keeps to its schedule.
    slope = jnp.mean(advantage * (squares - 1)) * (not problem.actions.mixed)
    slope += ENTROPY
    moved = deviation * jnp.exp(min(PACE / problem.iterations, 1) * slope)
    most = _scheduled(problem, settings, progress)
    return jnp.clip(moved, QUIETEST * most, most)


def share_of_most(problem: Problem, settings: Learning, deviation: Array, progress: Array) -> Array:
    return jnp.minimum(deviation / _scheduled(problem, settings, progress), 1)


def _scheduled(problem: Problem, settings: Learning, progress: Array) -> Array:
    first, last = given(settings.first_noise), given(settings.last_noise)
    if problem.has_objective:  # noise widens the very tail that is trained for, so it falls early
        return first * (last / first) ** progress
    return first + (last - first) * progress**2


def discrete_temperature(problem: Problem, progress: Array) -> Array:
    """1, but under several constraints it falls to a tenth late in training.

    One limit may need a mix of actions while another allows no slip, and no temperature chosen
    afterwards suits both. Cooling ends the slips while training can still restore the mix.
    """
    cooled = 0.1 ** jnp.clip((progress - 0.75) / 0.13, 0, 1)
    return cooled if len(limits_of(problem.constraints)) > 1 else jnp.ones(())
