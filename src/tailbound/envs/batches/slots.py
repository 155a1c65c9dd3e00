"""The slots of a `Vector`, each put through the checks of a single environment."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.batches.vector import Vector
from tailbound.envs.host.env import HostConfig, HostEnv
from tailbound.envs.host.simulator import Recipe
from tailbound.envs.host.vec_env import Stepped, VecEnv
from tailbound.envs.host.watchdog import WATCHDOG
from tailbound.envs.masks import discrete_actions, mask_in, read_mask
from tailbound.errors import InputError


class Lead:
    """A `Simulator` whose every episode is that of one slot. The others only keep step."""

    def __init__(self, batch: Vector, recipe: Recipe | None = None) -> None:
        self._batch, self._slot, self.facts = batch, 0, lambda: batch.facts

    def reset(self, seed: int | None) -> Any:
        self._batch.restart(seed)
        self._slot = (self._slot + 1 if seed is None else seed) % self._batch.size
        return self._batch.starts[self._slot]

    def step(self, action: Any) -> Any:
        HostEnv.steps_of_all += self._batch.size - 1
        actions = [self.legal(action, slot) for slot in range(self._batch.size)]
        actions[self._slot] = action
        return self._batch.step(actions)[self._slot]

    def legal(self, action: Any, slot: int) -> Any:
        """That action, unless the slot has a mask."""
        if self._discrete is None or mask_in(*self._batch.latest[slot]) is None:
            return action
        try:
            return self._discrete.extreme(
                False, read_mask(self._discrete, *self._batch.latest[slot])
            )
        except InputError:  # a mask at an episode's end may allow nothing
            return action

    def close(self) -> None:
        """The batch outlives it."""

    def watch_globals(self) -> None:
        """The slots share every generator anyway."""

    def drew_globally(self) -> bool:
        return False

    def keeps_mass(self) -> bool:
        return False

    def get(self, *names: str) -> list[None]:
        return [None] * len(names)

    @cached_property
    def _discrete(self) -> Actions | None:
        return discrete_actions(self._batch.facts.action_space)


class Follower(Lead):
    """A slot that is told what came of its reset or step."""

    result: Any

    def reset(self, seed: int | None) -> Any:
        return self.result

    def step(self, action: Any) -> Any:
        return self.result


class BatchedVecEnv(VecEnv):
    """A slot without an episode of ours takes any legal action, and nothing of it is used.

    To judge, all slots are reset together and each plays one episode, so none rests on how the
    batch resets itself. To train, a slot also takes up an episode that the batch began for it,
    unless those all start where the slot first did.
    """

    batched = True

    def __init__(self, batch: Vector, config: HostConfig, size: int) -> None:
        self._batch, self.size, self._width = batch, batch.size, len(config.signals)
        self._followers = [Follower(batch) for _ in range(batch.size)]
        self._envs = [HostEnv(config._replace(open=lambda _, f=f: f)) for f in self._followers]
        self._together, self._varied = True, False
        self._firsts: list[bytes] = []

    def ready(self, idle: Sequence[int], judging: bool = False) -> Sequence[int]:
        begun = [] if judging or not self._firsts else [s for s in idle if self._is_new(s)]
        self._together = len(idle) == self.size and len(begun) < self.size
        return idle if self._together else begun

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> NDArray[np.float32]:
        if self._together:
            with WATCHDOG:
                self._batch.restart(int(seeds[0]))
            self._firsts = [self._first(slot) for slot in range(self.size)]
            self._varied |= len(set(self._firsts)) == 1
        rows = []
        for slot in slots:
            self._followers[slot].result, env = self._batch.starts[slot], self._envs[slot]
            rows.append(env.require_finite(env.flatten(env.reset())))
        return np.array(rows)

    def step(self, slots: Sequence[int], actions: Any, repeat: int) -> Stepped:
        signals = np.full((len(slots), repeat, self._width), math.nan)
        playing, last = dict(enumerate(slots)), [None] * len(slots)
        ended = np.ones(len(slots), bool)
        for held in range(repeat):
            own = {slot: actions[row] for row, slot in playing.items()}
            outcomes = self._step_all(own, actions[0])
            for row, slot in list(playing.items()):
                self._followers[slot].result = outcomes[slot]
                step = self._envs[slot].step(None)
                signals[row, held], last[row] = step.signals, step.observation
                if step.ended:
                    del playing[row]
            if not playing:
                break
        ended[list(playing)] = False
        envs = (self._envs[slot] for slot in slots)
        rows = [env.require_finite(env.flatten(x)) for env, x in zip(envs, last, strict=True)]
        return Stepped(np.array(rows), signals, ended)

    def close(self) -> None:
        self._together, self._firsts = True, []

    def _step_all(self, own: dict[int, Any], other: Any) -> list[Any]:
        legal = self._followers[0].legal
        actions = [own[s] if s in own else legal(other, s) for s in range(self.size)]
        with WATCHDOG:
            return self._batch.step(actions)

    def _first(self, slot: int) -> bytes:
        return self._envs[slot].observations.flatten(self._batch.starts[slot][0]).tobytes()

    def _is_new(self, slot: int) -> bool:
        if slot not in self._batch.starts:
            return False
        self._varied = self._varied or self._first(slot) != self._firsts[slot]
        return self._varied
