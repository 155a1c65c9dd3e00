"""A vector env that never takes more than so many steps, whatever its episodes turn out to be."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.host.scripts import Script
from tailbound.envs.host.vec_env import Stepped, VecEnv
from tailbound.errors import InputError


class OutOfSteps(InputError):
    pass


class CappedVecEnv(VecEnv):
    def __init__(self, inner: Any, steps: int, episode_steps: int = 0) -> None:
        self._inner, self.left, self._episode_steps = inner, steps, episode_steps
        self.size, self.processes = inner.size, inner.processes
        self.batched, self.ready = inner.batched, inner.ready

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> NDArray[np.float32]:
        return self._inner.reset(slots, seeds)

    def step(self, slots: Sequence[int], actions: Any, repeat: int) -> Stepped:
        self._spend((self.size if self.batched else len(slots)) * repeat)
        return self._inner.step(slots, actions, repeat)

    def env(self, slot: int) -> Any:
        """An instance, for one episode of a policy that is not ours. It is paid for beforehand."""
        self._spend(self._episode_steps)
        return self._inner.env(slot)

    def close(self) -> None:
        self._inner.close()

    def renew(self, seed: int | None = None) -> None:
        self._inner.renew(seed)

    def age(self) -> None:
        self._inner.age()

    def reproduces(self, scripts: Sequence[Script], repeat: int, anew: bool, reseed: bool) -> bool:
        self._spend(repeat * sum(len(script.actions) for script in scripts))
        same = self._inner.reproduces(scripts, repeat, anew, reseed)
        self.seconds_to_make = self._inner.seconds_to_make
        return same

    def _spend(self, steps: int) -> None:
        if steps > self.left:
            raise OutOfSteps(
                "total_steps has run out, as episodes last longer than they did at first. Give a "
                "horizon (horizon=N, or --horizon N), and --init RUN to keep what was learnt."
            )
        self.left -= steps
