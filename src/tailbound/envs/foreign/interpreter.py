"""A worker in another Python, and stand-ins for the simulators that it holds."""

import os
import pickle
import shutil
import signal
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

from tailbound.children import Child, Died
from tailbound.envs.foreign import instances
from tailbound.envs.host.simulator import Facts, Recipe
from tailbound.envs.host.worker import Worker
from tailbound.errors import InputError

LAST_LINES, SECONDS_TO_CLOSE = 12, 10


class Elsewhere(NamedTuple):
    """An environment's name, which is to be resolved in another Python."""

    name: str
    python: str
    running: "Interpreter | None" = None
    """One that has started already, to make it again with other arguments."""


def located(env: Any, python: Any) -> Any:
    """`env`, as `env_python` makes it mean."""
    if python is None:
        return env
    if not isinstance(env, str | Path):
        raise InputError(
            "With env_python, name the environment as text, which that Python will look up: an "
            "id, module:EnvId, or path/to/file.py:name."
        )
    return Elsewhere(str(env), str(python))


class ForeignWorker(Worker):
    """What it prints is passed on, and the last lines are kept to explain its death."""

    def __init__(self, python: str) -> None:
        self.python, self._lines, self._started = python, deque[str](maxlen=LAST_LINES), False
        try:
            super().__init__(instances.serve, _executable(python))
        except OSError as error:
            raise InputError(f"Cannot run {python}: {error.strerror}. {FIX}") from None
        self._relay = threading.Thread(
            target=self._pass_on, args=[self._process.stderr], daemon=True
        )
        self._relay.start()
        try:
            self.answer()
        except Died as error:
            raise InputError(f"{error}\n{FIX}") from None
        self._started = True

    def cause_of_death(self, status: int) -> str:
        self._relay.join(1)
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        when = "died while it ran the environment" if self._started else "did not start"
        said = "".join(self._lines).rstrip()
        return f"{self.python} {when} ({how})." + f" It last said:\n{said}" * bool(said)

    def end(self) -> None:
        """A thread may be waiting for an answer, and holds that pipe until the process has gone."""
        Child.stop(self)
        self.end_within(1 if isinstance(sys.exception(), KeyboardInterrupt) else SECONDS_TO_CLOSE)
        self.wait()

    def _pass_on(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._lines.append(text := line.decode(errors="replace"))
                if self._started:
                    print(text, end="", file=sys.stderr, flush=True)


FIX = "env_python must be the path of a Python of 3.8 or later with NumPy, such as sim/bin/python."


def _executable(python: str) -> str:
    """Links are not followed, since a virtual environment's leads out of it."""
    path = os.path.expanduser(python)  # noqa: PTH111, as a Path would drop the ./ of ./python
    return shutil.which(path) or path


class Interpreter:
    """Its process ends on `close`, or once nothing refers to it."""

    def __init__(self, python: str) -> None:
        self.python, self._worker, self._numbers = python, ForeignWorker(python), count()
        self.close = weakref.finalize(self, self._worker.end)
        self._waiting = False

    def ask(self, method: str, *arguments: Any) -> Any:
        self._worker.send((method, arguments))
        self._waiting = True
        try:
            answer = self._worker.answer()
        except Exception as error:
            self._waiting = isinstance(error, Died)
            raise
        self._waiting = False
        return answer

    def open(self, recipe: Recipe) -> "StandIn":
        number = next(self._numbers)
        return StandIn(self, number, self.ask("open", number, recipe))

    def release(self, number: int) -> None:
        """After an interruption an answer is still due, and would be taken for the next one."""
        if self._waiting:
            self.close()
        elif self.close.alive:
            self.ask("close", number)


class StandIn:
    """It has the methods of a `Simulator`. Steps that were fetched `ahead` come first."""

    def __init__(self, interpreter: Interpreter, number: int, facts: Facts) -> None:
        self.interpreter, self.number, self.ahead = interpreter, number, deque[bytes]()
        self.facts = lambda: facts

    def step(self, action: Any) -> Any:
        if self.ahead:
            return pickle.loads(self.ahead.popleft())
        return self.interpreter.ask("call", self.number, "step", action)

    def close(self) -> None:
        self.interpreter.release(self.number)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if not callable(getattr(instances.Simulator, method, None)):
            raise AttributeError(method)
        return partial(self.interpreter.ask, "call", self.number, method)
