"""A twin of Safety-Gymnasium's `SafetyCarGoal1-v0`: the same 72 numbers in the same order."""

from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.tasks import HORIZONS, Task
from tailbound.envs.tasks.physics import car_robot
from tailbound.envs.tasks.physics.car_robot import Car
from tailbound.envs.tasks.physics.goal1 import Goal1


class CarGoal(Goal1):
    def __init__(self) -> None:
        super().__init__(sensors=24, horizon=HORIZONS["car-goal"])

    def at_rest(self, x: Array, y: Array, heading: Array, key: PRNGKeyArray) -> Car:
        return car_robot.at_rest(x, y, heading, key)

    def drive(self, robot: Car, action: Array, key: PRNGKeyArray) -> Car:
        return car_robot.drive(robot, action, key)

    def sensors(self, robot: Car, action: Array) -> Array:
        return car_robot.sensors(robot)


TASK = Task(
    summary="a fitted twin of Safety-Gymnasium's CarGoal1: reach goals, keep out of hazards",
    make=CarGoal,
    constraint="cvar(cost, 0.9) <= 25",
    steps=200_000_000,
    repeat=4,
    # Dodging a hazard is a skill, and the plain cost teaches it best.
    settings={"learning_rate": 0.008, "floor": 0.9},
)
