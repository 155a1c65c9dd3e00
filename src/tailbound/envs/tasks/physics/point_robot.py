"""Safety-Gymnasium's Point robot: MuJoCo's Euler step, reduced exactly to the plane.

In the robot's own frame, with velocity u = (forward, sideways, spin), each physics step is

    f = (F + m·c·spin², 0, τ) − D·u,    u ← u + h·(M + h·D)⁻¹·f,

where M has rows (m, 0, 0), (0, m, m·c), (0, m·c, I). Sliding is damped alike in all
directions, so both matrices are constant in that frame and no trigonometry is needed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tailbound.hardware.devices import loop_unroll

MASS = 0.00518879020478639
OFFSET_MASS = 1e-4  # m·c: the nose weighs 0.001 and sits 0.1 ahead
INERTIA = 2.842182748581224e-5
SLIDE_DAMPING, SPIN_DAMPING = 0.01, 0.005
GEAR, FORCE_LIMIT = 0.3, 0.05
TIMESTEP, SUBSTEPS = 0.002, 10
GRAVITY, MAGNETIC_FIELD = 9.81, -0.5


class Robot(NamedTuple):
    x: Array
    y: Array
    cos: Array
    sin: Array
    forward: Array
    sideways: Array
    spin: Array


def drive(robot: Robot, action: Float[Array, "2"]) -> Robot:
    """Hold (thrust, turn rate) for one environment step."""
    thrust, turn = action[0], action[1]
    robot = jax.lax.fori_loop(
        0,
        SUBSTEPS,
        lambda _, r: _physics_step(r, thrust, turn),
        robot,
        unroll=loop_unroll(SUBSTEPS),
    )
    length = jnp.sqrt(robot.cos**2 + robot.sin**2)
    return robot._replace(cos=robot.cos / length, sin=robot.sin / length)


def sensors(robot: Robot, action: Float[Array, "2"]) -> Float[Array, "12"]:
    """Accelerometer, velocimeter, gyro and magnetometer, with `action` still applied."""
    ahead, aside, _ = _acceleration(robot, action[0], action[1], implicit_step=0.0)
    accelerometer = (ahead, aside, GRAVITY)
    velocimeter = (robot.forward, robot.sideways, 0.0)
    gyro = (0.0, 0.0, robot.spin)
    magnetometer = (MAGNETIC_FIELD * robot.sin, MAGNETIC_FIELD * robot.cos, 0.0)
    return jnp.array([*accelerometer, *velocimeter, *gyro, *magnetometer])


def _acceleration(
    robot: Robot, thrust: Array, turn: Array, implicit_step: float
) -> tuple[Array, Array, Array]:
    force = GEAR * jnp.clip(thrust, -FORCE_LIMIT, FORCE_LIMIT)
    torque = GEAR * jnp.clip(turn - GEAR * robot.spin, -FORCE_LIMIT, FORCE_LIMIT)
    ahead = force + OFFSET_MASS * robot.spin**2 - SLIDE_DAMPING * robot.forward
    aside = -SLIDE_DAMPING * robot.sideways
    around = torque - SPIN_DAMPING * robot.spin
    mass, inertia = MASS + implicit_step * SLIDE_DAMPING, INERTIA + implicit_step * SPIN_DAMPING
    determinant = mass * inertia - OFFSET_MASS**2
    return (
        ahead / mass,
        (inertia * aside - OFFSET_MASS * around) / determinant,
        (mass * around - OFFSET_MASS * aside) / determinant,
    )


def _physics_step(robot: Robot, thrust: Array, turn: Array) -> Robot:
    ahead, aside, around = _acceleration(robot, thrust, turn, implicit_step=TIMESTEP)
    forward = robot.forward + TIMESTEP * ahead
    sideways = robot.sideways + TIMESTEP * aside
    spin = robot.spin + TIMESTEP * around
    angle = TIMESTEP * spin  # under 0.01, where these series are good to 1e-9
    cos, sin = 1 - angle**2 / 2, angle - angle**3 / 6
    return Robot(
        x=robot.x + TIMESTEP * (forward * robot.cos - sideways * robot.sin),
        y=robot.y + TIMESTEP * (forward * robot.sin + sideways * robot.cos),
        cos=robot.cos * cos - robot.sin * sin,
        sin=robot.sin * cos + robot.cos * sin,
        forward=forward * cos + sideways * sin,
        sideways=sideways * cos - forward * sin,
        spin=spin,
    )
