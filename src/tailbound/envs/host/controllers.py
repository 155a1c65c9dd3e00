"""Acting with a policy that is not ours: a function, or anything with `episode(seed)`."""

from collections.abc import Callable
from typing import Any

from tailbound.envs.host.dialects import MASK
from tailbound.envs.host.env import HostEnv, HostStep
from tailbound.hardware.precision import in_users_precision

Control = Callable[[HostEnv, Any, HostStep | None], Any]
"""From the latest observation, and the step that gave it if any has, to an action."""


def acting(controller: Any, seed: int) -> Control:
    """For one episode. The controller sees just what the environment gives."""
    act = in_users_precision(episode_of(controller, seed))
    return lambda env, observation, step: act(observation, env.info, step and step.reward)


def episode_of(controller: Any, seed: int) -> Callable[[Any, Any, Any], Any]:
    """From an observation, its `info` and the reward, which is None at first, to an action."""
    if not hasattr(controller, "episode"):
        return lambda observation, info, reward: controller(observation)
    episode = in_users_precision(controller.episode)(seed)

    def act(observation: Any, info: Any, reward: Any) -> Any:
        if reward is not None:
            return episode.act(observation, info, reward)
        return episode.act(observation, info) if MASK in info else episode.act(observation)

    return act
