"""A rigid quadrotor (Jin, Mou and Pappas, 2021), with the constants of Wang et al. (2023).

The state is world position r, world velocity v, the quaternion q with its scalar first, and the
body rates ω. With rotor thrusts f, and unit mass and inertia, so that ω × Jω vanishes:

    v̇ = Σf·b(q) − (0, 0, 10),   q̇ = ½·q ⊗ (0, ω),
    ω̇ = ((f₄ − f₂)·l/2, (f₃ − f₁)·l/2, c·(f₁ − f₂ + f₃ − f₄)),

where b(q) is the body's up axis. We renormalise q after each Euler step; they do not.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

GRAVITY, SPAN, DRAG = 10.0, 1.0, 0.01

State = Float[Array, "13"]


def rates(state: State, thrusts: Float[Array, "4"]) -> State:
    vx, vy, vz, q0, q1, q2, q3, wx, wy, wz = state[3:]
    f1, f2, f3, f4 = thrusts
    lift = f1 + f2 + f3 + f4
    acceleration = (
        lift * 2 * (q1 * q3 + q0 * q2),
        lift * 2 * (q2 * q3 - q0 * q1),
        lift * (1 - 2 * (q1**2 + q2**2)) - GRAVITY,
    )
    turning = (
        (-wx * q1 - wy * q2 - wz * q3) / 2,
        (wx * q0 + wz * q2 - wy * q3) / 2,
        (wy * q0 - wz * q1 + wx * q3) / 2,
        (wz * q0 + wy * q1 - wx * q2) / 2,
    )
    torque = ((f4 - f2) * SPAN / 2, (f3 - f1) * SPAN / 2, DRAG * (f1 - f2 + f3 - f4))
    return jnp.array([vx, vy, vz, *acceleration, *turning, *torque])


def fly(state: State, thrusts: Float[Array, "4"], seconds: float) -> State:
    state = state + seconds * rates(state, thrusts)
    return jnp.concatenate([state[:6], state[6:10] / jnp.linalg.norm(state[6:10]), state[10:]])
