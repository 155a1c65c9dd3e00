"""We compute in 32 bits, whatever `jax_enable_x64` says. The user's code keeps their setting.

A public function runs in `single_precision`, and leaves it to call the user's code. Both hold for
one thread only, and neither changes the global setting. Workers import this, so it loads no JAX.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, cast

_thread = threading.local()


@contextmanager
def _switched(single: bool) -> Iterator[None]:
    before = _switch(single)
    try:
        yield
    finally:
        _switch(before)


single_precision = partial(_switched, single=True)
"""Gives a context, which is also a decorator."""
users_precision = partial(_switched, single=False)
"""Likewise. The code inside may change the setting, as a file often does on import."""


def user_wants_64_bits() -> bool:
    with users_precision():
        return "jax" in sys.modules and sys.modules["jax"].enable_x64.value


def in_users_precision[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that is called at every step: it costs nothing if the settings agree."""
    return cast(Function, users_precision()(function)) if user_wants_64_bits() else function


def _switch(single: bool) -> bool:
    """Gives how it was before. Leaving JAX's context uncovers whatever the user has set."""
    held = getattr(_thread, "held", None)
    if single and not held:
        _thread.held = import_module("jax").enable_x64(False)
        _thread.held.__enter__()
    elif held and not single:
        _thread.held = None
        held.__exit__(None, None, None)
    return bool(held)
