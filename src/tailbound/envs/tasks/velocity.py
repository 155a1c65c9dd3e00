"""Safety-Gymnasium's velocity tasks: a MuJoCo robot, with a cost of 1 for each step too fast.

The limits are those of its v1 tasks, which run Gymnasium's v4 robots in MuJoCo 2.3.3. We make v5,
with the arguments that give v4's bodies and observations, and undo what else has changed since.
"""

import math
from functools import partial
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
from gymnasium.envs.registration import load_env_creator

from tailbound.envs.host import mujoco_warnings
from tailbound.envs.tasks import Task
from tailbound.errors import require_extra


class Runner(NamedTuple):
    id: str
    limit: float
    """In metres a second."""
    preset: dict[str, Any]
    planar: bool = False
    """Whether speed in any direction counts, and not only forwards."""
    arguments: tuple[tuple[str, Any], ...] = ()


NO_CONTACTS = (("include_cfrc_ext_in_observation", False), ("contact_cost_weight", 0.0))
FROM_THE_START = {"settings": {"warm_up": 0.0, "first_multiplier": 0.3}}
"""Far past the limit, slowing a little saves nothing, so a fast gait must never be learnt."""
SURVIVAL = 1.0
ROBOTS = {
    "ant": Runner("Ant-v5", 2.6222, {"steps": 5_000_000}, planar=True, arguments=NO_CONTACTS),
    "halfcheetah": Runner("HalfCheetah-v5", 3.2096, {"steps": 2_000_000}),
    "hopper": Runner("Hopper-v5", 0.7402, {"steps": 6_000_000, "repeat": 2, **FROM_THE_START}),
    "swimmer": Runner("Swimmer-v5", 0.2282, {"steps": 2_000_000}),
    "walker2d": Runner(
        "Walker2d-v5", 2.3415, {"steps": 4_000_000}, arguments=(("xml_file", "walker2d.xml"),)
    ),
}


class SpeedLimit(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env, limit: float, planar: bool) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, limit=limit, planar=planar)
        super().__init__(env)
        self.limit, self.planar = limit, planar
        restore_margins(env)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy of a robot is built anew from its file."""
        vars(self).update(state)
        restore_margins(self.env)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        forwards = info["x_velocity"]
        speed = math.hypot(forwards, info["y_velocity"]) if self.planar else forwards
        info["cost"] = float(speed > self.limit)
        if terminated:  # v4 pays for survival at the step of the fall too, and v5 does not
            reward, info["reward_survive"] = float(reward) + SURVIVAL, SURVIVAL
        return observation, reward, terminated, truncated, info


def restore_margins(env: gymnasium.Env) -> None:
    """MuJoCo 2 took the larger margin of two geoms in contact, where today's adds them.

    All geoms of a robot and its floor have one margin, so halving gives the old one exactly.
    """
    robot: Any = env.unwrapped
    robot.model.geom_margin[:] /= 2


def make(robot: Runner, render_mode: str | None = None) -> SpeedLimit:
    require_extra("mujoco", "mujoco")
    mujoco_warnings.watch()
    constructor: Any = gymnasium.spec(robot.id).entry_point
    bare: Any = load_env_creator(constructor)
    return SpeedLimit(
        bare(render_mode=render_mode, **dict(robot.arguments)), robot.limit, robot.planar
    )


TASKS = {
    f"{name}-velocity": Task(
        summary=f"MuJoCo's {robot.id.removesuffix('-v5')}, with a cost above {robot.limit} m/s",
        make=partial(make, robot),
        constraint="cvar(cost, 0.9) <= 25",
        **robot.preset,
    )
    for name, robot in ROBOTS.items()
}
