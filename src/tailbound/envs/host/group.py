"""Several Gymnasium environments in one process, reset and stepped in batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import NDArray

from tailbound.envs.host.env import HostEnv, Recipe


class Stepped(NamedTuple):
    """The outcome of one action in each of some slots."""

    observations: Float[np.ndarray, "slots size"]
    signals: Float[np.ndarray, "slots repeat signals"]
    """NaN where one was not reported, and after the end of an episode."""
    ended: Bool[np.ndarray, " slots"]


class Group:
    """A slot's environment is made when it is first reset."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.envs = recipe, dict[int, HostEnv]()

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> tuple[NDArray[np.float32]]:
        rows = []
        for slot, seed in zip(slots, seeds, strict=True):
            if slot not in self.envs:
                self.envs[slot] = HostEnv(self._recipe)
            env = self.envs[slot]
            rows.append(env.observations.flatten(env.reset(int(seed))))
        return (self._finite(slots, rows),)

    def step(self, slots: Sequence[int], actions: NDArray, repeat: int) -> Stepped:
        """Hold each action for `repeat` steps, or until its episode ends."""
        signals = np.full((len(slots), repeat, len(self._recipe.signals)), np.nan)
        rows, ended = [], np.zeros(len(slots), bool)
        for row, slot in enumerate(slots):
            env = self.envs[slot]
            for held in range(repeat):
                step = env.step(actions[row].copy())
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
