"""The vector env that training and verdicts step, and its plainest kind."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import NDArray

from tailbound.envs.host.env import HostConfig, HostEnv
from tailbound.envs.host.scripts import Script, first_rows, rows_of


class Stepped(NamedTuple):
    """The outcome of one action in each of some slots."""

    observations: Float[np.ndarray, "slots size"]
    signals: Float[np.ndarray, "slots repeat signals"]
    """NaN where one was not reported, and after the end of an episode."""
    ended: Bool[np.ndarray, " slots"]


class VecEnv(ABC):
    """Slots that are reset and stepped apart, and never reset themselves.

    A seed should decide an episode. No flag promises that, as a verdict tests it: `reproduces`.
    """

    size: int
    processes: int = 1
    seconds_to_make: float = 0.0
    """The least that it has taken to make an instance."""
    batched: bool = False
    """Its slots step together, so that one may have to wait before it can be reset."""

    def ready(self, idle: Sequence[int], judging: bool = False) -> Sequence[int]:
        """Those of the slots without an episode that may be reset now."""
        return idle

    @abstractmethod
    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> NDArray[np.float32]:
        """The first observations, flattened."""

    @abstractmethod
    def step(self, slots: Sequence[int], actions: Any, repeat: int) -> Stepped:
        """Hold each action for `repeat` steps, or until its episode ends."""

    @abstractmethod
    def close(self) -> None:
        """Close every instance. A slot gets a new one when it is next reset."""

    def renew(self, seed: int | None = None) -> None:
        """Let slot 0 have a new instance. A seed is for any generators that it holds."""
        self.close()

    def age(self) -> None:
        """Put slot 0 through a reset that nothing follows."""
        self.reset([0], [0])

    def reproduces(self, scripts: Sequence[Script], repeat: int, anew: bool, reseed: bool) -> bool:
        """Whether the seed and actions of a script give its episode again. A process gets one."""
        (script,) = scripts
        if anew:
            self.renew(script.seed if reseed else None)
        row, ended = first_rows(self.reset([0], [script.seed]), len(script.rows[0]) - 1), False
        for action, expected in zip(script.actions, script.rows, strict=False):
            if ended or row.tobytes() != expected.tobytes():
                return False
            try:
                observations, signals, (ended,) = self.step([0], [action], repeat)
            except Exception:  # it took this action before, so it is in another state now
                return False
            row = rows_of(observations, signals)
        return ended and row.tobytes() == script.rows[-1].tobytes()


class SyncVecEnv(VecEnv):
    """Gymnasium environments, stepped in turn in this process."""

    def __init__(self, config: HostConfig, size: int) -> None:
        self._config, self.size, self.envs = config, size, dict[int, HostEnv]()
        self.seconds_to_make = math.inf

    def env(self, slot: int) -> HostEnv:
        if slot not in self.envs:
            began = time.perf_counter()
            self.envs[slot] = HostEnv(self._config)
            self.seconds_to_make = min(self.seconds_to_make, time.perf_counter() - began)
        return self.envs[slot]

    def renew(self, seed: int | None = None) -> None:
        self.close()
        env = self.env(0)
        if seed is not None:
            env.simulator.reseed(seed)

    def age(self) -> None:
        self.env(0).reset()

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> NDArray[np.float32]:
        rows = []
        for slot, seed in zip(slots, seeds, strict=True):
            env = self.env(slot)
            rows.append(env.flatten(env.reset(int(seed))))
        return self._finite(slots, rows)

    def step(self, slots: Sequence[int], actions: Any, repeat: int) -> Stepped:
        signals = np.full((len(slots), repeat, len(self._config.signals)), np.nan)
        rows, ended = [], np.zeros(len(slots), bool)
        for row, slot in enumerate(slots):
            env, action = self.envs[slot], actions[row]
            for held in range(repeat):
                step = env.step(_copied(action))
                signals[row, held] = step.signals
                if step.ended or held == repeat - 1:
                    rows.append(env.flatten(step.observation))
                    ended[row] = step.ended
                    break
        return Stepped(self._finite(slots, rows), signals, ended)

    def close(self) -> None:
        while self.envs:
            self.envs.popitem()[1].close()

    def _finite(self, slots: Sequence[int], rows: list[NDArray[np.float32]]) -> NDArray[np.float32]:
        observations = np.array(rows)
        if not np.isfinite(observations).all():  # once for the batch, as this is a hot path
            for slot, row in zip(slots, rows, strict=True):
                self.envs[slot].require_finite(row)
        return observations


def _copied(action: Any) -> Any:
    """The environment may write in an array. A number needs no copy."""
    if isinstance(action, np.generic):
        return action
    return copy(action) if isinstance(action, np.ndarray) else deepcopy(action)
