"""Our own child processes, for stepping environments and for a sweep's runs. Both ends are here.

A child is a fresh interpreter, spoken to over pipes. Unlike `multiprocessing`, that never runs the
user's script again, so it needs no `__main__` guard and works in a notebook. And when the parent
dies, however it dies, the pipe ends, and so the child can end too.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import cloudpickle
import psutil

from tailbound.errors import InputError, SimulatorError
from tailbound.guard import ended_by

SECONDS_AWAKE = 0.001
START = """
import os, pickle, sys
requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)  # whatever an environment prints must stay out of the answers
sys.path[:] = pickle.load(requests)
from tailbound.children import Pipe
pickle.load(requests)(Pipe(requests, answers))
"""


class Died(SimulatorError):
    """A child ended without an answer."""


class Failure(NamedTuple):
    pickled: bytes
    traceback: str


class Pipe(NamedTuple):
    incoming: IO[bytes]
    outgoing: IO[bytes]

    def send(self, message: Any) -> None:
        data = pickle.dumps(message)
        # If the other end has gone, the next `receive` says so. On Windows that is EINVAL here.
        with suppress(OSError, ValueError):
            self.outgoing.write(data)
            self.outgoing.flush()

    def receive(self) -> Any:
        """It watches for a moment first, as waking from a sleep takes as long as several steps."""
        if hasattr(select, "poll"):  # Windows cannot watch a pipe
            poll, deadline = select.poll(), time.perf_counter() + SECONDS_AWAKE
            poll.register(self.incoming, select.POLLIN)
            while time.perf_counter() < deadline and not poll.poll(0):
                os.sched_yield()
        return pickle.load(self.incoming)

    @contextmanager
    def passing_errors(self) -> Iterator[None]:
        """In a child: an exception is sent, for the parent's `receive` to raise."""
        try:
            yield
        except Exception as error:
            pickled = b""
            with suppress(Exception):
                pickled = cloudpickle.dumps(error)
            self.send(Failure(pickled, traceback.format_exc()))


class Child:
    """It runs `main(pipe)`. The terminal's Ctrl-C goes to the parent alone, which may `stop` it."""

    def __init__(self, main: Callable[[Pipe], None], environment: Mapping[str, str]) -> None:
        options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        if sys.platform == "win32":
            options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
        else:
            options["process_group"] = 0
        command = [sys.executable, "-P", "-c", START]
        self._process: Any = subprocess.Popen(command, env={**os.environ, **environment}, **options)
        self._pipe = Pipe(self._process.stdout, self._process.stdin)
        self.send = self._pipe.send
        self.send(sys.path)
        self.send(main)

    def receive(self) -> Any:
        try:
            message = self._pipe.receive()
        except (EOFError, pickle.UnpicklingError):
            raise Died(self.cause_of_death(self._process.wait())) from None
        if not isinstance(message, Failure):
            return message
        try:
            error = pickle.loads(message.pickled)
        except Exception:  # many exceptions cannot be rebuilt from their arguments
            error = RuntimeError(message.traceback.splitlines()[-1])
        if not isinstance(error, InputError | SimulatorError):
            error.add_note(f"It was raised in a worker process:\n{message.traceback}")
        raise error

    def cause_of_death(self, status: int) -> str:
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"its process died ({how})" if status else ended_by("exit status 0")

    def stop(self) -> None:
        """Close its pipe, on which it is to end. Any thread may call this."""
        with suppress(OSError):
            self._pipe.outgoing.close()

    def wait(self, seconds: float | None = None) -> None:
        """Past that time it is killed, with any simulators that it has not yet closed."""
        self._pipe.incoming.close()
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                _kill_tree(psutil.Process(self._process.pid))
            self._process.wait()


def kill_leftovers(pid: int, began: float) -> None:
    """Kill what a child left running. `began` is `time.time()` from before it started."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        return
    # There an orphan keeps its parent's id, which an earlier process may also have had.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.ppid() == pid and process.create_time() >= began:
                _kill_tree(process)


def _kill_tree(root: psutil.Process) -> None:
    for process in (*root.children(recursive=True), root):
        with suppress(psutil.Error):
            process.kill()


def terminate_self() -> None:
    """Give this process SIGTERM, from any thread, so that its handler runs."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)  # there `os.kill` ends a process outright
    else:
        os.kill(os.getpid(), signal.SIGTERM)  # this also wakes the main thread from a system call
