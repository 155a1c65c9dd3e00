"""Making a registered environment, with the wrappers of its registration."""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from tailbound.envs.host.dialects import five_values, time_limit_of


def make_registered(spec: EnvSpec, /, **options: Any) -> gymnasium.Env:
    """As `gymnasium.make`, whose checker and time limit would refuse steps of six values.

    It is here so that a worker can call it without loading JAX.
    """
    env = gymnasium.make(spec, **options | {"disable_env_checker": True})
    if limit := time_limit_of(env):
        limit.env = SixValues(limit.env)
    return env


class SixValues(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Takes steps of any dialect, and gives five values."""

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        return five_values(self.env.step(action))
