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
    if not hasattr(controller, "episode"):
        return in_users_precision(lambda env, observation, step: controller(observation))
    episode = in_users_precision(controller.episode)(seed)

    def act(env: HostEnv, observation: Any, step: HostStep | None) -> Any:
        if step:
            return episode.act(observation, step.info, step.reward)
        return episode.act(observation, env.info) if MASK in env.info else episode.act(observation)

    return in_users_precision(act)
