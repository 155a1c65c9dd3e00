"""The slots of another Python, stepped with one message for them all."""

import re
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any, cast

from tailbound.envs.actions import Actions
from tailbound.envs.foreign.interpreter import Interpreter, StandIn
from tailbound.envs.host.copies import sample_of
from tailbound.envs.host.dialects import MASK
from tailbound.envs.host.env import HostConfig, HostEnv
from tailbound.envs.host.vec_env import Stepped, SyncVecEnv


class ForeignVecEnv(SyncVecEnv):
    """It fetches every slot's step, and then puts them through the usual checks.

    Resets go one at a time, as many slow ones together would look like a simulator that is stuck.
    """

    def __init__(self, config: HostConfig, size: int) -> None:
        super().__init__(config, size)
        roots = (re.split(r"[.\[]", signal)[0] for signal in config.signals)
        self._keys = {MASK, *config.signals, *roots}

    def step(self, slots: Sequence[int], actions: Any, repeat: int) -> Stepped:
        stand_ins = [cast(StandIn, self.env(slot).simulator) for slot in slots]
        most = (min(repeat, self.envs[slot].steps_left) for slot in slots)
        orders = [*zip((each.number for each in stand_ins), actions, most, strict=True)]
        results = stand_ins[0].interpreter.ask("step_all", orders, self._keys)
        for each, ahead in zip(stand_ins, results, strict=True):
            each.ahead = deque(ahead)
        return super().step(slots, actions, repeat)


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
