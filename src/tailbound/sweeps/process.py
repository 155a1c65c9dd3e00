"""A generator run in a fresh interpreter, which ends when its parent does.

Whatever a simulator does there, such as crash or change a global, touches no other run.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from tailbound.children import kill_leftovers, shielded_from_ctrl_c, terminate_self
from tailbound.errors import InputError
from tailbound.guard import ended_by

START = """
import os, pickle, sys
requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)  # whatever an environment prints must stay out of the answers
sys.path[:] = pickle.load(requests)
from tailbound.sweeps.process import serve
serve(requests, answers)
"""
SECONDS_TO_EXIT, SECONDS_TO_SAVE = 5, 30


class Died(RuntimeError):
    """The process ended before its generator did."""


class Process:
    """Iterate over it for what `function(*arguments)` yields."""

    def __init__(
        self,
        function: Callable[..., Iterator[Any]],
        *arguments: Any,
        environment: Mapping[str, str],
    ) -> None:
        self._request = pickle.dumps(sys.path) + pickle.dumps((function, arguments))
        self._began = time.time()
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment},
            **shielded_from_ctrl_c(),  # the parent passes it on as `stop`
        )
        threading.Thread(target=self._clear_up, daemon=True).start()

    def __iter__(self) -> Iterator[Any]:
        try:
            with suppress(OSError, ValueError):  # it has died, or been stopped
                self._process.stdin.write(self._request)
                self._process.stdin.flush()
            while (answer := self._answer())[0] == "value":
                yield answer[1]
            if answer[0] == "error":
                raise answer[1]
            with suppress(subprocess.TimeoutExpired):  # a simulator's thread may keep it alive
                self._process.wait(SECONDS_TO_EXIT)
        finally:
            self.stop()
            self._process.stdout.close()
            self._process.wait()

    def stop(self) -> None:
        """It gets SIGTERM, on which a run saves a checkpoint."""
        with suppress(OSError):  # on Windows, a broken pipe is EINVAL
            self._process.stdin.close()

    def _clear_up(self) -> None:
        """What it started and left behind would run on, and a fork would hold its pipe open."""
        self._process.wait()
        kill_leftovers(self._process.pid, self._began)

    def _answer(self) -> tuple[str, Any]:
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            if status == 0:
                raise Died(ended_by("exit status 0")) from None
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise Died(f"its process died ({how})") from None


def serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    def send(kind: str, value: Any = None) -> None:
        answers.write(pickle.dumps((kind, value)))
        answers.flush()

    with suppress(BrokenPipeError, EOFError):
        function, arguments = pickle.load(requests)
        threading.Thread(target=_end_with, args=[requests.fileno()], daemon=True).start()
        try:
            for value in function(*arguments):
                send("value", value)
        except InputError as error:
            send("error", error)
        except Exception:
            send("error", RuntimeError(traceback.format_exc()))
        else:
            send("end")


def _end_with(pipe: int) -> None:
    with suppress(OSError):
        os.read(pipe, 1)  # returns when the parent closes its end, or dies
    terminate_self()
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)
