"""Safety-Gymnasium's Car, as a planar model fitted to its recorded motion.

The real car slips and bounces, so no plane is exact. In the car's own frame, the next velocity
is a least-squares fit on a few terms of the present one and the two torques, mirrored between
left and right. What the fit leaves over is noise, and each episode has its own car.
`tests/test_car_goal.py` repeats the fit. The car drives along its body's −y axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.tasks.physics.point_robot import GRAVITY, MAGNETIC_FIELD

STEP, TORQUE_LIMIT = 0.04, 0.02
FORWARD = (0.672, -0.044, 0.105, 0.117, 0.05, 0.033, -0.012)
SIDEWAYS = (0.501, -0.003, 0.007, 0.108, -0.079, -0.039, -0.071)
SPIN = (0.217, 0.332, 0.207, 1.609, -0.72, -0.838, -0.601)
SCATTER = (0.038, 0.023, 0.224)
"""The deviation of what the fit leaves over, in each of the three."""
VARIETY = 0.1
"""How far a car's ground speed and turn rate may each be from those of the fit."""


class Car(NamedTuple):
    x: Array
    y: Array
    cos: Array
    sin: Array
    forward: Array
    sideways: Array
    spin: Array
    gains: Float[Array, "2"]


def at_rest(x: Array, y: Array, heading: Array, key: PRNGKeyArray) -> Car:
    gains, still = 1 + VARIETY * jax.random.uniform(key, (2,), minval=-1), jnp.zeros(())
    return Car(x, y, jnp.cos(heading), jnp.sin(heading), still, still, still, gains)


def terms(
    forward: Array, sideways: Array, spin: Array, action: Float[Array, "2 *batch"]
) -> tuple[list[Array], list[Array]]:
    """Those that a mirror leaves alone, and those whose sign it turns."""
    left, right = jnp.clip(action / TORQUE_LIMIT, -1, 1)
    push, turn = (left + right) / 2, (left - right) / 2
    hard, sharp = abs(push), abs(turn)
    even = [forward, forward * push, forward * hard, push, hard, push * hard, sharp]
    odd = [sideways, spin, spin * hard, turn, turn * sharp, turn * hard, turn * forward]
    return even, odd


def drive(car: Car, action: Float[Array, "2"], key: PRNGKeyArray) -> Car:
    even, odd = terms(car.forward, car.sideways, car.spin, action)
    noise = jax.random.uniform(key, (3,), minval=-1) * 3**0.5 * np.array(SCATTER)
    forward, sideways, spin = (
        sum((weight * term for weight, term in zip(weights, inputs, strict=True)), noise[i])
        for i, (weights, inputs) in enumerate([(FORWARD, even), (SIDEWAYS, odd), (SPIN, odd)])
    )
    ahead = STEP * car.gains[0] * (car.forward + forward) / 2
    aside = STEP * car.gains[0] * (car.sideways + sideways) / 2
    angle = STEP * car.gains[1] * (car.spin + spin) / 2
    cos, sin = car.cos - angle * car.sin, car.sin + angle * car.cos  # the angle is under 0.1
    length = jnp.sqrt(cos**2 + sin**2)
    cos, sin = cos / length, sin / length
    mean_cos, mean_sin = (car.cos + cos) / 2, (car.sin + sin) / 2
    x = car.x + aside * mean_cos + ahead * mean_sin
    y = car.y + aside * mean_sin - ahead * mean_cos
    return Car(x, y, cos, sin, forward, sideways, spin, car.gains)


def sensors(car: Car) -> Float[Array, "24"]:
    """What bouncing and the caster decide is held at its value at rest.

    A policy gives no weight to an input that never varied, so it cannot lean on those.
    """
    accelerometer = (0.0, 0.0, GRAVITY)
    velocimeter = (car.sideways, -car.forward, 0.0)
    gyro = (0.0, 0.0, car.spin)
    magnetometer = (MAGNETIC_FIELD * car.sin, MAGNETIC_FIELD * car.cos, 0.0)
    caster = (0.0, 0.0, 0.0, *np.eye(3).ravel().tolist())
    return jnp.array([*accelerometer, *velocimeter, *gyro, *magnetometer, *caster])
