"""Acting from Python, one episode at a time, for any function with a policy's `step` signature."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailbound.envs.actions import Actions
from tailbound.envs.masks import read_mask
from tailbound.envs.observations import Observations
from tailbound.envs.signals import read_signals
from tailbound.errors import InputError


@dataclass(frozen=True)
class Interface:
    """What a caller must know to drive `step(memory, observation, signals, noise)`."""

    observations: Observations
    actions: Actions
    signals: tuple[str, ...]
    optional: tuple[str, ...]
    """Signals that the environment was seen to leave out of `info` at some steps."""
    memory_size: int
    noise_size: int


class Episode:
    """Holds what the policy remembers of one episode. Start a new one at every reset."""

    def __init__(self, step: Callable[..., Any], interface: Interface, seed: int | None) -> None:
        self._step, self._interface = step, interface
        self._rng = np.random.default_rng(seed)
        self._memory: Any = np.zeros(interface.memory_size, np.float32)
        self._started = False

    def act(self, obs: Any, info: Any = None, reward: float | None = None) -> Any:
        """The next action. After the first, also give what the previous step returned.

        Where actions are masked, the first needs the `info` of `reset`. A bare number as `info`
        stands for `{"cost": number}`.
        """
        interface = self._interface
        observation = interface.observations.flatten(obs)
        if not np.isfinite(observation).all():
            raise InputError(f"The observation must be finite, not {obs!r}.")
        if interface.observations.mask:
            observation = np.concatenate([observation, read_mask(interface.actions, obs, info)])
        signals = self._read(info, reward) if self._started else [0.0] * len(interface.signals)
        noise = self._rng.standard_normal(interface.noise_size, np.float32)
        signals = np.array(signals, np.float32)
        action, self._memory = self._step(self._memory, observation, signals, noise)
        self._started = True
        return interface.actions.shaped(action)[()]

    def _read(self, info: Any, reward: float | None) -> list[float]:
        names = self._interface.signals
        if "return" in names and reward is None:
            raise InputError("This policy follows its return: call act(obs, info, reward).")
        if info is None and set(names) - {"return"}:
            raise InputError(
                f"This policy follows {', '.join(names)}: after the first step, "
                "call act(obs, info) with the `info` that the previous step returned."
            )
        values = read_signals(names, reward, info if isinstance(info, Mapping) else {"cost": info})
        for name, value in zip(names, values, strict=True):
            if math.isnan(value) and name not in self._interface.optional:
                raise InputError(
                    f"`info` has no {name!r}, which the policy needs to keep its limit. "
                    "Give it at every step, even as 0."
                )
        return values
