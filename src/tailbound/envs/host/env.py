"""One Gymnasium environment, stepped on the host, with what it returns checked and copied."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.host.generators import OwnGenerators
from tailbound.envs.observations import Observations
from tailbound.envs.signals import read_signals
from tailbound.errors import InputError

ENDLESS = 100_000


class Recipe(NamedTuple):
    """All that any process needs to open one more copy of an environment."""

    make: Callable[[], Any]
    signals: tuple[str, ...]
    horizon: int | None
    """Where to cut episodes, if anywhere."""
    draws_globally: bool = False


class HostStep(NamedTuple):
    observation: Any
    reward: Any
    info: Mapping[str, Any]
    signals: list[float]
    ended: bool
    terminated: bool


class HostEnv:
    """Steps of five or six values, cut at the horizon if there is one."""

    def __init__(self, recipe: Recipe) -> None:
        self.env, self.signals, self.horizon = recipe.make(), recipe.signals, recipe.horizon
        self._generators = OwnGenerators() if recipe.draws_globally else nullcontext()
        self.steps = 0
        try:
            self.observations = Observations.of(self.env.observation_space)
        except InputError:
            self.close()
            raise

    def reset(self, seed: int | None = None) -> Any:
        self.steps = 0
        if seed is not None and isinstance(self._generators, OwnGenerators):
            self._generators.seed(seed)
        with self._generators:
            result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("`reset` must return (observation, info), as in Gymnasium.")
        return result[0]

    def step(self, action: Any) -> HostStep:
        self.steps += 1
        with self._generators:
            result = self.env.step(action)
        if len(result) == 6:
            observation, reward, cost, terminated, truncated, info = result
            info = {**info, "cost": cost}
        elif len(result) == 5:
            observation, reward, terminated, truncated, info = result
        else:
            raise InputError(
                f"`step` returned {len(result)} values. Return (observation, reward, terminated, "
                "truncated, info), or six values with the cost third."
            )
        try:
            signals = read_signals(self.signals, reward, info)
        except InputError as error:
            raise InputError(f"At step {self.steps} of an episode: {error}") from None
        ended = bool(terminated or truncated) or self.steps == self.horizon
        if not ended and self.horizon is None and self.steps >= ENDLESS:
            raise never_ends(self.steps)
        return HostStep(observation, reward, info, signals, ended, bool(terminated))

    def require_finite(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        """The latest observation, flattened, which must be finite."""
        if len(broken := np.flatnonzero(~np.isfinite(observation))):
            raise InputError(
                f"At step {self.steps} of an episode, {self.observations.field(broken[0])} is "
                f"{observation[broken[0]]}. The environment must give finite numbers."
            )
        return observation

    def close(self) -> None:
        close(self.env)


def close(env: Any) -> None:
    """An environment that does not derive from Gymnasium's may have nothing to close."""
    if hasattr(env, "close"):
        env.close()


def never_ends(steps: int) -> InputError:
    return InputError(
        f"An episode had not ended after {steps:,} steps. "
        "Give the number of steps at which to end it: horizon=N, or --horizon N. "
        "To keep what a run has learnt, start the new one with --init RUN."
    )
