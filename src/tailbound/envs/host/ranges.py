"""Disturbances whose level is drawn anew for each episode, in whichever Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

MASS, NOISE = "mass", "noise"
ARGUMENT = "env."
"""Before a constructor's argument that has the name of one of our own disturbances."""
STREAM = 0x7A11
"""It keeps these draws apart from the environment's own, which has the same seed."""


class Range(NamedTuple):
    name: str
    low: float
    high: float
    whole: bool = False
    """Only whole numbers are drawn."""


def drawn(ranges: Sequence[Range], seed: int) -> dict[str, Any]:
    """Each level is uniform, and follows from the episode's seed."""
    shares = np.random.default_rng([seed, STREAM]).random(len(ranges)).tolist()
    levels = {}
    for index, (name, low, high, whole) in enumerate(ranges):
        offset = shares[index] * (high - low + whole)
        levels[name] = low + (int(offset) if whole else offset)
    return levels


def as_arguments(levels: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the levels that go to the constructor, under its names."""
    own = (name for name in levels if name not in (MASS, NOISE))
    return {name.replace(ARGUMENT, "", 1): levels[name] for name in own}


def ranges_in_words(ranges: Mapping[str, Any]) -> str:
    names = {MASS: "factor on every mass", NOISE: "deviation of observation noise"}
    return " and ".join(
        f"{names.get(name, name)}, from {low:g} to {high:g}"
        + " in whole numbers" * (isinstance(low, int) and isinstance(high, int))
        for name, (low, high) in ranges.items()
    )
