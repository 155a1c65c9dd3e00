"""The wrappers around a Gymnasium environment."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from tailbound.envs.host.env import five_values


def make_registered(spec: EnvSpec, /, **options: Any) -> gymnasium.Env:
    """As `gymnasium.make`, whose checker and time limit would refuse steps of six values.

    It is here so that a worker can call it without loading JAX.
    """
    env = gymnasium.make(spec, **options | {"disable_env_checker": True})
    if limit := time_limit_of(env):
        limit.env = SixValues(limit.env)
    return env


def layers_of(env: Any) -> Iterator[Any]:
    """Each wrapper from the outside in, and then the core."""
    while env is not None:
        yield env
        env = getattr(env, "__dict__", {}).get("env")


def time_limit_of(env: Any) -> TimeLimit | None:
    return next((layer for layer in layers_of(env) if isinstance(layer, TimeLimit)), None)


def learning_wrapper_of(env: Any) -> str | None:
    """The name of a wrapper that keeps running statistics, as Gymnasium's normalisers do."""
    learners = (each for each in layers_of(env) if getattr(type(each), "update_running_mean", None))
    return next((type(each).__name__ for each in learners if each.update_running_mean), None)


class SixValues(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Takes steps of five or six values, and gives five."""

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        return five_values(self.env.step(action))
