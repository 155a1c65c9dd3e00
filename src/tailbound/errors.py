"""The errors that a user's input, or their simulator, can cause."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line exits with 2."""


class SimulatorError(RuntimeError):
    """The environment tried to end its process, or did. The command line exits with 1."""


class RaisedElsewhere(SimulatorError):
    """The environment raised in another Python, whose exceptions we cannot rebuild."""


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence, with a leading space, that names the nearest known word if one is near."""
    near = get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)
    return f" Did you mean {near[0]!r}?" if near else ""


def require(name: str, value: Any, low: float, high: float = math.inf, whole: bool = False) -> None:
    """Refuse a number outside [low, high]. None, which asks for the default, is let through."""
    if value is None:
        return
    kind = Integral if whole else Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= float(value) <= high:
        span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a {'whole ' * whole}number {span}, not {value!r}.")


def require_flag(name: str, value: Any) -> None:
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def require_extra(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise InputError(
            f"This needs {package}. Install the extra: pip install '.[{extra}]' in tailbound's "
            f"folder, or pip install {package}."
        )


@contextmanager
def explained(explain: Callable[[Exception], InputError]) -> Iterator[None]:
    """Replace an exception from the user's code by `explain`'s. Our own errors pass unchanged."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (InputError, SimulatorError)) and type(error) is not RaisedElsewhere:
            raise
        raise explain(error) from error
