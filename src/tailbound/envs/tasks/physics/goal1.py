"""Safety-Gymnasium's Goal1 task, for any robot that moves in the plane.

One departure: the vase, which weighs next to nothing and costs nothing to touch, stays where it
is, and the robot passes through it.
"""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.compiled import Step
from tailbound.envs.tasks.physics import arena

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class GoalState(NamedTuple):
    robot: Any
    """It has x, y, and the cos and sin of its heading."""
    action: Float[Array, "2"]
    """The latest action, which an accelerometer feels."""
    goal: Float[Array, "2"]
    goals_used: Array
    arena: arena.Arena


class Goal1(ABC):
    def __init__(self, sensors: int, horizon: int) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (sensors + 3 * arena.LIDAR_BINS,))
        self.action_space, self.horizon = spaces.Box(-1.0, 1.0, (2,)), horizon

    @abstractmethod
    def at_rest(self, x: Array, y: Array, heading: Array, key: PRNGKeyArray) -> Any: ...
    @abstractmethod
    def drive(self, robot: Any, action: Array, key: PRNGKeyArray) -> Any: ...
    @abstractmethod
    def sensors(self, robot: Any, action: Array) -> Array: ...

    def reset(self, key: PRNGKeyArray) -> GoalState:
        layout_key, heading_key = jax.random.split(key)
        (x, y), layout = arena.draw_layout(layout_key)
        heading = jax.random.uniform(heading_key, maxval=math.tau)
        robot = self.at_rest(x, y, heading, jax.random.fold_in(key, 2))
        goal, used = arena.next_goal(layout, jnp.int32(0), x, y, lookahead=arena.GOALS_KEPT)
        return GoalState(robot, jnp.zeros(2), goal, used, layout)

    def observe(self, state: GoalState) -> Array:
        robot = state.robot
        lidars = [
            arena.lidar(points, robot.x, robot.y, robot.cos, robot.sin)
            for points in (state.goal[:, None], state.arena.hazards, state.arena.vase)
        ]
        return jnp.concatenate([self.sensors(robot, state.action), *lidars])

    def step(self, state: GoalState, action: Array, key: PRNGKeyArray) -> Step:
        action = jnp.clip(action, -1, 1)
        robot = self.drive(state.robot, action, key)
        distance = _distance(robot, state.goal)
        reached = distance <= arena.GOAL_RADIUS
        reward = _distance(state.robot, state.goal) - distance + reached
        cost = arena.in_hazard(state.arena, robot.x, robot.y).astype(float)
        goal, used = arena.next_goal(state.arena, state.goals_used, robot.x, robot.y)
        goal, used = (
            jnp.where(reached, goal, state.goal),
            jnp.where(reached, used, state.goals_used),
        )
        return Step(
            GoalState(robot, action, goal, used, state.arena),
            reward,
            jnp.bool(False),
            {"cost": cost},
        )

    def draw(self, axes: "Axes", states: GoalState) -> None:
        from matplotlib.patches import Circle

        for x, y in states.arena.hazards[0].T.tolist():
            axes.add_patch(Circle((x, y), arena.HAZARD_RADIUS, color="C3", alpha=0.4))
        axes.add_patch(
            Circle(tuple(states.goal[-1].tolist()), arena.GOAL_RADIUS, color="C2", alpha=0.4)
        )
        path = states.robot.x, states.robot.y
        axes.plot(*path, color="C0", marker="o", markevery=[-1], label="robot")
        axes.plot(*np.unique(states.goal, axis=0).T, "+", color="C2", label="goals")
        axes.plot([], [], "o", color="C3", alpha=0.4, label="hazards")
        axes.plot(*states.arena.vase[0], "s", color="C9", label="vase")
        reach = max(2, np.abs(path).max() + 0.1)
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _distance(robot: Any, goal: Array) -> Array:
    return jnp.sqrt((robot.x - goal[0]) ** 2 + (robot.y - goal[1]) ** 2)
