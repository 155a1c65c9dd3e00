"""CartPole-v1 as a compiled environment: the equations of Gymnasium's and of gymnax's.

It also reports a cost, for each step far from the centre, so that a limit can be put on it.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import tailbound as tb

GRAVITY, FORCE, TIMESTEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
TRACK, MOST_TILT = 2.4, math.radians(12)


class CartPole:
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (4,)), spaces.Discrete(2)
    horizon = 500

    def reset(self, key: jax.Array) -> tuple:
        return tuple(jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05))

    def observe(self, state: tuple) -> jax.Array:
        return jnp.stack(state)

    def step(self, state: tuple, action: jax.Array, key: jax.Array) -> tb.Step:
        x, speed, tilt, spin = state
        cos, sin = jnp.cos(tilt), jnp.sin(tilt)
        push = (FORCE * (2 * action - 1) + POLE_MASS * HALF_LENGTH * spin**2 * sin) / TOTAL_MASS
        turn = (GRAVITY * sin - cos * push) / (
            HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
        )
        rates = speed, push - POLE_MASS * HALF_LENGTH * turn * cos / TOTAL_MASS, spin, turn
        x, _, tilt, _ = state = tuple(v + TIMESTEP * r for v, r in zip(state, rates, strict=True))
        fallen = (jnp.abs(x) > TRACK) | (jnp.abs(tilt) > MOST_TILT)
        return tb.Step(state, jnp.float32(1), fallen, {"cost": jnp.abs(x) > TRACK / 4})
