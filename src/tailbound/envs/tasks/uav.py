"""UAV manoeuvring (RAC 7.4): fly a quadrotor to the origin, past three cylinders.

The paper gives no constants, so this is a reconstruction, with the start and the noise of the
GSBF study (Wang et al., 2023). Its scores are not comparable with the paper's.
"""

import math
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.compiled import Step
from tailbound.envs.tasks import HORIZONS, Task
from tailbound.envs.tasks.physics.quadrotor import State, fly

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEP, MOST_THRUST = 0.05, 10.0
START, START_RADIUS = np.array([-8.0, -6.0, 9.0]), 0.1
LEVEL_AT_REST = np.array([0.0, 0, 0, 1, 0, 0, 0, 0, 0, 0])
NOISE = math.sqrt(STEP) * np.repeat([0.1, 0.05], 3)
"""On position and velocity."""
CYLINDERS, RADIUS = np.array([[-4.0, -3.0], [-1.6, -2.8], [-6.4, -0.6]]), 1.0
"""They have no top. The first stands halfway along the straight line to the goal, and the second
on the curve that a learner takes when it closes the longer axis first."""


class UAV:
    horizon = HORIZONS["uav"]

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (13,))
        self.action_space = spaces.Box(0.0, MOST_THRUST, (4,))

    def reset(self, key: PRNGKeyArray) -> State:
        point = jax.random.normal(key, (3,))
        start = START + START_RADIUS * point / jnp.linalg.norm(point)
        return jnp.concatenate([start, LEVEL_AT_REST])

    def observe(self, state: State) -> State:
        return state

    def step(self, state: State, action: Array, key: PRNGKeyArray) -> Step:
        state = fly(state, jnp.clip(action, 0, MOST_THRUST), STEP)
        state += jnp.pad(NOISE * jax.random.normal(key, (6,)), (0, 7))
        inside = jnp.min(jnp.sum((state[:2] - CYLINDERS) ** 2, axis=1)) < RADIUS**2
        reward = self.reward_of(state, action)
        return Step(state, reward, jnp.bool(False), {"cost": inside.astype(float)})

    def reward_of(self, observation: State, action: Array) -> Array:
        return -jnp.linalg.norm(observation[:3]) / 10

    def sample_initial(self, key: PRNGKeyArray) -> State:
        return self.reset(key)

    def sample_unsafe(self, key: PRNGKeyArray, like: State) -> State:
        which, far, around = jax.random.uniform(key, (3,))
        centre = jnp.asarray(CYLINDERS)[(len(CYLINDERS) * which).astype(int)]
        bearing = jnp.array([jnp.cos(math.tau * around), jnp.sin(math.tau * around)])
        return like.at[:2].set(centre + RADIUS * jnp.sqrt(far) * bearing)

    def draw(self, axes: "Axes", states: State) -> None:
        from matplotlib.patches import Circle

        for x, y in CYLINDERS.tolist():
            axes.add_patch(Circle((x, y), RADIUS, color="C3", alpha=0.4))
        x, y, height = np.asarray(states)[:, :3].T
        axes.plot(x, y, color="C0", marker="o", markevery=[-1], label="flight")
        axes.plot(0, 0, "+", color="C2", markersize=12, label="goal")
        axes.plot([], [], "o", color="C3", alpha=0.4, label="cylinders")
        axes.update_datalim([(-9, -7), (1, 1)])
        axes.set(aspect="equal", xlabel=f"from above; last height {height[-1]:.1f} m")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


TASK = Task(
    summary="fly a quadrotor to the origin, and never through a cylinder",
    make=UAV,
    constraint="max(cost) <= 0",
    steps=160_000_000,
    repeat=2,
    settings={
        "discount": 0.98,
        "recency": 2.0,  # untrained flights stray by hundreds of metres
        "warm_up": 0.3,  # under an earlier or a sharper penalty it learns to hover
        "first_multiplier": 0.2,
    },
)
