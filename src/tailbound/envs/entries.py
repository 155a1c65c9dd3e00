"""Every signal that a step's `info` holds, under the name that a constraint would use."""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from tailbound.envs.host.dialects import MASK
from tailbound.risk.grammar import SIGNAL

MOST_ENTRIES = 8
"""Those of one array."""


def entries_of(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float | str]]:
    """Each signal's name, with its value or else the reason that it has none."""
    for key, value in info.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from entries_of(value, f"{name}.")
        elif value is None or name == MASK:
            continue
        elif name == "return":
            yield "info['return']", "in a constraint that name is the reward's; rename this key"
        elif not re.fullmatch(SIGNAL, name):
            yield name, "a constraint cannot spell this key; use letters, digits and _"
        elif isinstance(value, list | tuple | deque) or np.ndim(value):
            first = enumerate(islice(value, MOST_ENTRIES))
            yield from entries_of({f"[{i}]": x for i, x in first if np.isscalar(x)}, name)
        elif np.asarray(value).dtype.kind not in "biuf":
            yield name, "not a number"
        elif np.ma.is_masked(value):
            yield name, "masked at some steps"
        else:
            yield name, float(value) if math.isfinite(value) else "NaN or infinite at some steps"


def numbers_in(info: Mapping[Any, Any]) -> dict[str, float]:
    return {name: value for name, value in entries_of(info) if not isinstance(value, str)}
