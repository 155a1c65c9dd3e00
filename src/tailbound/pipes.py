"""Messages between a child process and its parent, which may have other Pythons and NumPys."""

from __future__ import annotations

import io
import os
import pickle
import select
import time
import traceback
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import FunctionType
from typing import IO, Any, NamedTuple

import numpy as np

from tailbound.errors import InputError, RaisedElsewhere, SimulatorError

SECONDS_AWAKE = 0.001
PROTOCOL = 4


class Failure(NamedTuple):
    pickled: bytes
    traceback: str


class Pipe(NamedTuple):
    incoming: IO[bytes]
    outgoing: IO[bytes]
    foreign: bool = False
    """The other end has another Python, which need not know this one's classes."""

    def send(self, message: Any) -> None:
        data = as_bytes(message) if self.foreign else pickle.dumps(message)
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
            told, pickled = traceback.format_exc(), b""
            if self.foreign and type(error) not in (InputError, SimulatorError):
                error = RaisedElsewhere(f"In its own Python, the environment raised:\n{told}")
            with suppress(Exception):
                pickled = as_bytes(error) if self.foreign else _dumps_anything(error)
            self.send(Failure(pickled, told))

    def serve(self, target: Any) -> None:
        """In a child: each message calls a method of `target`, until the parent closes its end."""
        while True:
            try:
                method, arguments = self.receive()
            except EOFError:
                return
            with self.passing_errors():
                self.send(getattr(target, method)(*arguments))


class Opaque(str):
    """The `repr` of an object that only its own Python could rebuild."""

    __slots__ = ()
    __repr__ = str.__str__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Opaque, (str(self),)


def as_bytes(message: Any) -> bytes:
    """A pickle that names only Python's own types and ours."""
    file = io.BytesIO()
    _PlainPickler(file, PROTOCOL).dump(message)
    return file.getvalue()


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """It is not asked about plain numbers, text, lists, tuples and dicts."""
        if isinstance(value, np.ndarray):
            if isinstance(value, np.ma.MaskedArray):
                return _masked, (value.data, np.ma.getmaskarray(value))
            if value.dtype.kind in "OV":
                return _same, (value.tolist(),)
            return _array, (value.tobytes(), value.dtype.str, value.shape)
        if isinstance(value, np.generic):
            return _number, (value.item(), value.dtype.str)
        kind = value if isinstance(value, (type, FunctionType)) else type(value)
        ours = kind is partial or str(kind.__module__).startswith("tailbound.")
        return NotImplemented if ours else (_same, (_plainer(value),))


def _plainer(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (list, deque)):
        return list(value)
    kinds: Any = (kind for kind in (int, float, tuple) if isinstance(value, kind))
    for kind in kinds:
        return kind(value)
    if hasattr(type(value), "__array__"):
        return np.asarray(value)
    return Opaque(repr(value))


def _same(value: Any) -> Any:
    return value


def _array(data: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    return np.ndarray(shape, dtype, bytearray(data))


def _number(value: Any, dtype: str) -> Any:
    return np.dtype(dtype).type(value)


def _masked(data: Any, mask: Any) -> Any:
    return np.ma.masked_array(data, mask)


def _dumps_anything(value: Any) -> bytes:
    import cloudpickle  # another Python may not have it

    return cloudpickle.dumps(value)
