"""The slots of another Python, stepped with one message for them all."""

import re
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.foreign.interpreter import Interpreter, StandIn
from tailbound.envs.host.copies import sample_of
from tailbound.envs.host.dialects import MASK
from tailbound.envs.host.env import HostConfig, HostEnv
from tailbound.envs.host.vec_env import Stepped, SyncVecEnv


class ForeignVecEnv(SyncVecEnv):
    """It fetches every slot's results, and then puts them through the usual checks."""

    def __init__(self, config: HostConfig, size: int) -> None:
        super().__init__(config, size)
        roots = (re.split(r"[.\[]", signal)[0] for signal in config.signals)
        self._keys = {MASK, *config.signals, *roots}

    def reset(self, slots: Sequence[int], seeds: Sequence[int]) -> NDArray[np.float32]:
        self._fetch("reset_all", slots, [(int(seed),) for seed in seeds])
        return super().reset(slots, seeds)

    def step(self, slots: Sequence[int], actions: Any, repeat: int) -> Stepped:
        most = (min(repeat, self.envs[slot].steps_left) for slot in slots)
        self._fetch("step_all", slots, [*zip(actions, most, strict=True)], self._keys)
        return super().step(slots, actions, repeat)

    def _fetch(self, method: str, slots: Sequence[int], orders: list[Any], *rest: Any) -> None:
        stand_ins = [cast(StandIn, self.env(slot).simulator) for slot in slots]
        orders = [(each.number, *order) for each, order in zip(stand_ins, orders, strict=True)]
        results = stand_ins[0].interpreter.ask(method, orders, *rest)
        for each, ahead in zip(stand_ins, results, strict=True):
            each.ahead = deque(ahead)


class ThreadWorker:
    """It is used as a `Worker` is. Its thread mostly waits for an interpreter of its own."""

    def __init__(self, python: str, config: HostConfig, actions: Actions) -> None:
        self._thread, self._interpreter = ThreadPoolExecutor(1), None
        self._answer: Future[Any] = self._thread.submit(self._start, python, config, actions)

    def send(self, message: tuple[str, Any]) -> None:
        self._answer = self._thread.submit(getattr(self._vec_env, message[0]), *message[1])

    def answer(self) -> Any:
        return self._answer.result()

    def stop(self) -> None:
        self._thread.shutdown(wait=False)

    def wait(self, seconds: float) -> None:
        wait([self._answer], seconds)
        if self._interpreter:
            self._interpreter.close()

    def _start(self, python: str, config: HostConfig, actions: Actions) -> Any:
        self._interpreter = Interpreter(python)
        config = config._replace(open=self._interpreter.open)
        self._vec_env = ForeignVecEnv(config, 0)
        with closing(HostEnv(config._replace(limited=()))) as env:
            return sample_of(env, actions)
