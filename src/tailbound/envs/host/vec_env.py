"""Several Gymnasium environments in one process, reset and stepped in batches."""

import math
import time
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import NDArray

from tailbound.envs.host.attributes import reseed_generators
from tailbound.envs.host.env import HostConfig, HostEnv
from tailbound.envs.host.scripts import Script, first_rows, rows_of


class Stepped(NamedTuple):
    """The outcome of one action in each of some slots."""

    observations: Float[np.ndarray, "slots size"]
    signals: Float[np.ndarray, "slots repeat signals"]
    """NaN where one was not reported, and after the end of an episode."""
    ended: Bool[np.ndarray, " slots"]


class SyncVecEnv:
    """A slot's environment is made when it is first reset."""

    def __init__(self, config: HostConfig) -> None:
        self._config, self.envs = config, dict[int, HostEnv]()
        self.seconds_to_make = math.inf
        """The least that it has taken to make an instance."""

    def env(self, slot: int) -> HostEnv:
        if slot not in self.envs:
            began = time.perf_counter()
            self.envs[slot] = HostEnv(self._config)
            self.seconds_to_make = min(self.seconds_to_make, time.perf_counter() - began)
        return self.envs[slot]

    def renew(self, seed: int | None = None) -> None:
        """Leave one new instance, in slot 0. A seed also goes to the generators that it holds."""
        self.close()
        env = self.env(0)
        if seed is not None:
            reseed_generators(env.env, seed)

    def follows(self, script: Script, repeat: int, anew: bool, reseed: bool) -> bool:
        """Whether the script's seed and actions give its episode again, in slot 0."""
        if anew:
            self.renew(script.seed if reseed else None)
        width = repeat * len(self._config.signals)
        row, ended = first_rows(*self.reset([0], [script.seed]), width), False
        for action, expected in zip(script.actions, script.rows, strict=False):
            if ended or row.tobytes() != expected.tobytes():
                return False
            try:
                observations, signals, (ended,) = self.step([0], [action], repeat)
            except Exception:  # it took this action before, so it is in another state now
                return False
            row = rows_of(observations, signals)
        return ended and row.tobytes() == script.rows[-1].tobytes()

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> tuple[NDArray[np.float32]]:
        rows = []
        for slot, seed in zip(slots, seeds, strict=True):
            env = self.env(slot)
            rows.append(env.observations.flatten(env.reset(int(seed))))
        return (self._finite(slots, rows),)

    def step(self, slots: Sequence[int], actions: Any, repeat: int) -> Stepped:
        """Hold each action for `repeat` steps, or until its episode ends."""
        signals = np.full((len(slots), repeat, len(self._config.signals)), np.nan)
        rows, ended = [], np.zeros(len(slots), bool)
        for row, slot in enumerate(slots):
            env, action = self.envs[slot], actions[row]
            for held in range(repeat):
                # The environment may write in an array, and a number needs no copy.
                step = env.step(action if isinstance(action, np.generic) else copy(action))
                signals[row, held] = step.signals
                if step.ended or held == repeat - 1:
                    rows.append(env.observations.flatten(step.observation))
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
