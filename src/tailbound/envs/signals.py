"""Reading named signals, such as `cost`, `rewards.on_road` or `stock[0]`, from a step's `info`."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tailbound.errors import InputError, did_you_mean


def look_up(signal: str, reward: Any, info: Any) -> Any:
    """The signal's value at this step, or None if it was not reported."""
    if signal == "return":
        return reward
    if signal in info:  # a key may itself hold dots
        return info[signal]
    try:
        for part in _path(signal):
            # In `zones.1`, the key may be a number.
            numbered = isinstance(part, str) and part.isdecimal() and part not in info
            info = info[int(part) if numbered else part]
    except KeyError, IndexError, TypeError:
        return None
    return info


def read_signals(signals: Sequence[str], reward: Any, info: Mapping[str, Any]) -> list[float]:
    """Each signal as a finite float, or NaN where it was not reported."""
    return [_as_float(signal, look_up(signal, reward, info)) for signal in signals]


def names_in(info: Mapping[str, Any], prefix: str = "") -> set[str]:
    names: set[str] = set()
    for key, value in info.items():
        nested = isinstance(value, Mapping)
        names |= names_in(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}"}
    return names


def never_reported(signal: str, seen: Iterable[str], where: str) -> InputError:
    names = sorted(seen)
    return InputError(
        f"The signal {signal!r} never appears in `info` {where}. "
        f"Keys seen: {', '.join(names) or 'none'}.{did_you_mean(signal, names)} "
        f"Constrain one of those, as in sum(key), or report {signal!r} at every step, even as 0."
    )


def not_a_number(signal: str, value: Any) -> InputError:
    if signal == "return":
        return InputError(f"The reward must be one finite number, not {value!r}.")
    hint = f" Name one entry, as in {signal}[0]." if getattr(value, "shape", ()) else ""
    return InputError(f"The signal {signal!r} must be one finite number, not {value!r}.{hint}")


def two_returns() -> InputError:
    return InputError(
        "In a constraint, `return` is the reward, but this environment also reports another "
        "info['return']. Rename that key, say to 'profit'; then `return` limits the reward, and "
        "sum(profit) or last(profit) limits the other."
    )


@cache
def _path(signal: str) -> tuple[str | int, ...]:
    parts = re.findall(r"\[(\d+)\]|(\w+)", signal)
    return tuple(int(index) if index else key for index, key in parts)


def _as_float(signal: str, value: Any) -> float:
    if value is None and signal != "return":
        return math.nan
    try:
        number = value if isinstance(value, float | int) else np.asarray(value).item()
        if math.isfinite(number) and (number is value or not np.ma.is_masked(value)):
            return float(number)
    except ValueError, TypeError:
        pass
    raise not_a_number(signal, value)
