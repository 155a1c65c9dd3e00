"""Our own child processes, for stepping environments and for a sweep's runs.

A child is a fresh interpreter, spoken to over pipes. Unlike `multiprocessing`, that never runs the
user's script again, so it needs no `__main__` guard and works in a notebook. And when the parent
dies, however it dies, the pipe ends, and so the child can end too.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from tailbound.errors import InputError, SimulatorError
from tailbound.guard import ended_by
from tailbound.pipes import Failure, Pipe

START = """
import os, pickle, sys
requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)  # whatever an environment prints must stay out of the answers
{imports}
from tailbound.pipes import Pipe
pickle.load(requests)(Pipe(requests, answers, {foreign}))
"""
OUR_IMPORTS = "sys.path[:] = pickle.load(requests)"
FOREIGN_IMPORTS = """
if sys.version_info < (3, 8):
    sys.exit("It is Python %d.%d, and must be 3.8 or later." % sys.version_info[:2])
sys.path.sort(key=lambda folder: not folder)  # the working folder must hide no package
import faulthandler, types
faulthandler.enable()
sys.modules["tailbound"] = types.ModuleType("tailbound")
sys.modules["tailbound"].__path__ = pickle.load(requests)
"""
"""Another Python sees our own modules, and none of the packages that are installed beside them."""


class Died(SimulatorError):
    """A child ended without an answer."""


class Child:
    """It runs `main(pipe)`. The terminal's Ctrl-C goes to the parent alone, which may `stop` it."""

    def __init__(
        self,
        main: Callable[[Pipe], None],
        environment: Mapping[str, str],
        python: str | None = None,
    ) -> None:
        options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        options["stderr"] = python and subprocess.PIPE
        if sys.platform == "win32":
            options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
        else:
            options["process_group"] = 0
        start = START.format(
            imports=FOREIGN_IMPORTS if python else OUR_IMPORTS, foreign=bool(python)
        )
        command = [python, "-u", "-c", start] if python else [sys.executable, "-P", "-c", start]
        self._process: Any = subprocess.Popen(command, env={**os.environ, **environment}, **options)
        self._pipe = Pipe(self._process.stdout, self._process.stdin, bool(python))
        self.send = self._pipe.send
        self.send([str(Path(__file__).parent)] if python else sys.path)
        self.send(main)

    def receive(self) -> Any:
        try:
            message = self._pipe.receive()
        except EOFError, pickle.UnpicklingError:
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
        self._pipe.incoming.close()
        self.end_within(seconds)

    def end_within(self, seconds: float | None) -> None:
        """Past that time it is killed, with any simulators that it has not yet closed."""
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
