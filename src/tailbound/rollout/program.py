"""Compiled functions that Ctrl-C does not have to wait for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax


class Program:
    """`jax.jit` for arguments of one shape, compiled and run on a thread of its own.

    Python handles signals only on the main thread, and only between calls into XLA, which can
    each take many seconds.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._jitted, self._thread = jax.jit(function, **options), ThreadPoolExecutor(1)
        self._compiled: Future[Any] | None = None

    def prepare(self, *arguments: Any) -> Future[Any]:
        """Start compiling, and return at once. Shapes will do for arguments."""
        if self._compiled is None:
            self._compiled = self._thread.submit(self._jitted.lower(*arguments).compile)
        return self._compiled

    def shapes(self, *arguments: Any) -> Any:
        return self._jitted.eval_shape(*arguments)

    def __call__(self, *arguments: Any) -> Any:
        compiled = self.prepare(*arguments).result()
        return self._thread.submit(lambda: jax.block_until_ready(compiled(*arguments))).result()
