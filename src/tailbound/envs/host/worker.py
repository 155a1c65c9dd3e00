"""A process that steps a `SyncVecEnv` for another. Both of its ends are here.

It is a fresh interpreter, spoken to over its standard streams. Unlike `multiprocessing`, that
never runs the user's script again, so it needs no `__main__` guard and works in a notebook. And
when the parent dies, however it dies, the stream ends and so does the worker.
"""

import os
import pickle
import select
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

from tailbound.children import shielded_from_ctrl_c
from tailbound.envs.actions import Actions
from tailbound.envs.host import mujoco_warnings
from tailbound.envs.host.copies import Sample, sample_of
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.vec_env import SyncVecEnv
from tailbound.envs.host.watchdog import WATCHDOG
from tailbound.errors import InputError, SimulatorError
from tailbound.hardware.precision import user_wants_64_bits
from tailbound.user_file import import_file

SECONDS_AWAKE = 0.001 if os.name == "posix" else 0  # elsewhere, `select` takes no pipes
START = """
import os, pickle, sys
answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)  # whatever the environment prints must stay out of the answers
sys.path[:] = pickle.load(sys.stdin.buffer)
from tailbound.envs.host.worker import serve
serve(answers)
"""


class Worker:
    """`ask` returns at once, so that several can work while their answers are awaited."""

    def __init__(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", START],
            env=os.environ | {"JAX_ENABLE_X64": str(user_wants_64_bits())},  # as a script set it
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **shielded_from_ctrl_c(),  # the parent has a checkpoint to save first
        )
        _write(self._process.stdin, sys.path)

    def ask(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # a broken pipe, on any platform, which `answer` reports
            _write(self._process.stdin, (method, arguments))

    def answer(self) -> Any:
        """What the method returned. What it raised is raised here, with its own traceback."""
        try:
            with WATCHDOG:
                value, failure, warnings = _read(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            raise SimulatorError(
                f"A worker process died with status {status} while it stepped the environment. "
                "To see why, step it in this process: workers=1, or --workers 1."
            ) from None
        mujoco_warnings.show(warnings)
        if failure is None:
            return value
        try:
            error = pickle.loads(value)
        except Exception:  # many exceptions cannot be rebuilt from their arguments
            error = RuntimeError(failure.splitlines()[-1])
        if not isinstance(error, InputError | SimulatorError):
            error.add_note(f"It was raised in a worker process:\n{failure}")
        raise error

    def dismiss(self) -> None:
        for stream in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                stream.close()

    def wait(self, seconds: float) -> None:
        """Past that time it is killed, with any simulators that it has not yet closed."""
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            worker = psutil.Process(self._process.pid)
            for process in (*worker.children(recursive=True), worker):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()


def serve(answers: IO[bytes]) -> None:
    """The worker's end. The first request is `open`, and the rest are methods of the group."""
    mujoco_warnings.hold()
    local, WATCHDOG.enabled = None, False  # the parent watches, and says it once
    with suppress(EOFError, BrokenPipeError), ExitStack() as stack:
        while True:
            method, arguments = _read(sys.stdin.buffer)
            try:
                if local is None:
                    local, value = _open(*arguments)
                    stack.callback(local.close)
                else:
                    value = getattr(local, method)(*arguments)
            except Exception as error:
                answer = _pickled(error), traceback.format_exc()
            else:
                answer = value, None
            _write(answers, (*answer, mujoco_warnings.take_held()))


def _open(file: Path | None, pickled_config: bytes, actions: Actions) -> tuple[SyncVecEnv, Sample]:
    """Also gives a sample, by which the parent sees whether this is the same environment."""
    if file:
        import_file(file)
    config = pickle.loads(pickled_config)
    with closing(HostEnv(config._replace(limited=()))) as env:
        return SyncVecEnv(config), sample_of(env, actions)


def _pickled(error: Exception) -> bytes:
    try:
        return cloudpickle.dumps(error)
    except Exception:
        return b""


def _read(stream: IO[bytes]) -> Any:
    """Watches for a moment first: waking from a sleep takes as long as several steps do."""
    deadline = time.perf_counter() + SECONDS_AWAKE
    while time.perf_counter() < deadline and not select.select([stream], [], [], 0)[0]:
        os.sched_yield()
    return pickle.load(stream)


def _write(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()
