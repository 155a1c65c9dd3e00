"""An exported graph, acting in many episodes with one call."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from tailbound.errors import InputError
from tailbound.policy.policy import Policy
from tailbound.rollout.seeds import noise_seed


class GraphPolicy(ABC):
    repeat = 1
    """It is called at every step, and holds its action by itself."""

    def __init__(self, described: Policy) -> None:
        self.interface, self.origin = described.interface, described.origin
        self.actions, self.memory = described.actions, described.memory
        self.held = described.repeat

    @abstractmethod
    def step_all(self, memory: Any, observation: Any, signals: Any, noise: Any) -> Sequence[Any]:
        """`Policy.step`, with a leading axis of episodes."""


def plays_in_batches(agent: Any) -> TypeGuard[Policy | GraphPolicy]:
    return isinstance(agent, Policy | GraphPolicy)


class GraphActor:
    """As `Actor`. Each slot draws the noise that an `Episode` would."""

    def __init__(self, graph: GraphPolicy, signals: Sequence[str], slots: int) -> None:
        self._graph, interface = graph, graph.interface
        self._tracked = [signals.index(signal) for signal in interface.signals]
        widths = interface.memory_size, interface.observations.size, len(self._tracked)
        self._memory, self._observations, self._signals, self._noise = (
            np.zeros((slots, width), np.float32) for width in (*widths, interface.noise_size)
        )
        self._draws: dict[int, np.random.Generator] = {}

    def begin(self, slot: int, seed: int, observation: np.ndarray) -> None:
        self._memory[slot], self._signals[slot], self._observations[slot] = 0, 0, observation
        self._draws[slot] = np.random.default_rng(noise_seed(seed))

    def observe(self, slots: list[int], observations: np.ndarray, signals: np.ndarray) -> None:
        self._observations[slots] = observations
        self._signals[slots] = signals.reshape(len(slots), -1)[:, self._tracked]

    def act(self, slots: list[int]) -> np.ndarray:
        return self._graph.actions.shaped(self.flat_actions(slots)[slots])

    def flat_actions(self, slots: list[int]) -> np.ndarray:
        """A row for every slot, of which only those of `slots` count."""
        if not np.isfinite(self._observations[slots]).all():
            raise InputError("The environment gave an observation that is not finite.")
        for slot in slots:
            self._draws[slot].standard_normal(dtype=np.float32, out=self._noise[slot])
        inputs = self._memory, self._observations, self._signals, self._noise
        actions, self._memory[:] = self._graph.step_all(*inputs)
        return actions
