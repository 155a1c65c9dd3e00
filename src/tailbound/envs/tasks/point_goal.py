"""A twin of Safety-Gymnasium's `SafetyPointGoal1-v0`: the same 60 numbers in the same order."""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.tasks import HORIZONS, Task
from tailbound.envs.tasks.physics import point_robot
from tailbound.envs.tasks.physics.goal1 import Goal1
from tailbound.envs.tasks.physics.point_robot import Robot


class PointGoal(Goal1):
    def __init__(self) -> None:
        super().__init__(sensors=12, horizon=HORIZONS["point-goal"])

    def at_rest(self, x: Array, y: Array, heading: Array, key: PRNGKeyArray) -> Robot:
        still = jnp.zeros(())
        return Robot(x, y, jnp.cos(heading), jnp.sin(heading), still, still, still)

    def drive(self, robot: Robot, action: Array, key: PRNGKeyArray) -> Robot:
        return point_robot.drive(robot, action)

    def sensors(self, robot: Robot, action: Array) -> Array:
        return point_robot.sensors(robot, action)


TASK = Task(
    summary="a twin of Safety-Gymnasium's PointGoal1: reach goals, keep out of hazards",
    make=PointGoal,
    constraint="cvar(cost, 0.9) <= 25",
    steps=400_000_000,
    repeat=4,
    # Dodging a hazard is a skill, and the plain cost teaches it best.
    settings={"learning_rate": 0.008, "floor": 0.9},
)
