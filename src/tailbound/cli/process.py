"""The command's own process, kept from what a simulator or the reader of a pipe may do to it."""

import ctypes
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TextIO

from tailbound.guard import ended_by

FAILED = 1


def claim_streams() -> None:
    """Only `sys.stdout` leads to standard output. What C or a child prints goes to the other."""
    results = os.dup(1)
    os.dup2(2, 1)
    sys.stdout, sys.stderr = _reopened(sys.stdout, results), _reopened(sys.stderr, 2)


def _reopened(stream: TextIO, descriptor: int) -> TextIO:
    raw = io.BufferedWriter(_Unheard(descriptor, "w", closefd=False))
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True)


class _Unheard(io.FileIO):
    """A reader that has left, as `head` does, costs neither the run nor its exit status."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


@contextmanager
def failing_on_exit() -> Iterator[None]:
    """Status 0 means "met", so `os._exit`, C's `exit` and Fortran's `stop` must not give it."""
    leave, pid, armed = os._exit, os.getpid(), [True]

    def fail(call: str) -> None:
        if armed and os.getpid() == pid:  # a forked child may end as it likes
            print(f"error: {ended_by(call)}", file=sys.stderr, flush=True)
            leave(FAILED)

    def exit_at_once(status: int) -> NoReturn:
        fail(f"os._exit({status})")
        leave(status)

    libc = ctypes.CDLL(None) if os.name == "posix" else None
    handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: fail("a native exit()"))
    os._exit = exit_at_once
    if libc:
        libc["__cxa_atexit"](handler, None, handler)
    try:
        yield
    finally:
        os._exit = leave
        armed.clear()
        if libc:
            libc["__cxa_finalize"](handler)  # this removes it, for Python is gone by the real exit
