"""A generator run in a child process, so that what a simulator does there touches no other run."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tailbound.children import Child, kill_leftovers, terminate_self
from tailbound.pipes import Pipe

SECONDS_TO_EXIT, SECONDS_TO_SAVE = 5, 30


class Process(Child):
    """Iterate over it for what `function(*arguments)` yields. On `stop`, a run saves itself."""

    def __init__(
        self,
        function: Callable[..., Iterator[Any]],
        *arguments: Any,
        environment: Mapping[str, str],
    ) -> None:
        self._call, self._began = (function, arguments), time.time()
        super().__init__(_serve, environment)
        threading.Thread(target=self._clear_up, daemon=True).start()

    def __iter__(self) -> Iterator[Any]:
        try:
            self.send(self._call)
            while values := self.receive():
                yield from values
            with suppress(subprocess.TimeoutExpired):  # a simulator's thread may keep it alive
                self._process.wait(SECONDS_TO_EXIT)
        finally:
            self.stop()
            self.wait()

    def _clear_up(self) -> None:
        """What it started and left behind would run on, and a fork would hold its pipe open."""
        self._process.wait()
        kill_leftovers(self._process.pid, self._began)


def _serve(pipe: Pipe) -> None:
    with pipe.passing_errors():
        function, arguments = pipe.receive()
        threading.Thread(target=_end_with, args=[pipe.incoming.fileno()], daemon=True).start()
        for value in function(*arguments):
            pipe.send([value])
        pipe.send([])


def _end_with(pipe: int) -> None:
    with suppress(OSError):
        os.read(pipe, 1)  # returns when the parent closes its end, or dies
    terminate_self()
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)
