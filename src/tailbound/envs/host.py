"""One Gymnasium environment, stepped on the host, with what it returns checked and copied."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.observations import Observations
from tailbound.envs.signals import read_signals
from tailbound.errors import InputError

ENDLESS = 100_000


class HostStep(NamedTuple):
    observation: Any
    reward: Any
    info: Mapping[str, Any]
    signals: list[float]
    ended: bool
    terminated: bool


class HostEnv:
    """Steps of five or six values, cut at `horizon` if there is one."""

    def __init__(self, env: Any, signals: Sequence[str], horizon: int | None) -> None:
        self.env, self.signals, self.horizon = env, signals, horizon
        self.observations = Observations.of(env.observation_space)
        self.steps = 0

    def reset(self, seed: int | None = None) -> Any:
        self.steps = 0
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("`reset` must return (observation, info), as in Gymnasium.")
        return result[0]

    def step(self, action: Any) -> HostStep:
        self.steps += 1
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

    def close(self) -> None:
        self.env.close()


def checked_copy(envs: Sequence[HostEnv], observations: NDArray[np.float32]) -> NDArray[np.float32]:
    """A copy of the slots' flat observations, which must be finite."""
    finite = np.isfinite(observations)
    if not finite.all():
        slot, entry = np.argwhere(~finite)[0]
        raise InputError(
            f"At step {envs[slot].steps} of an episode, entry {entry} of the observation is "
            f"{observations[slot, entry]}. The environment must give finite numbers."
        )
    return observations.copy()


def never_ends(steps: int) -> InputError:
    return InputError(
        f"An episode had not ended after {steps:,} steps. "
        "Give the number of steps at which to end it: horizon=N, or --horizon N."
    )
