"""An episode written down, so that another instance of the environment can be put through it."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float


class Script(NamedTuple):
    seed: int
    actions: Any
    """One for each decision."""
    rows: Any
    """What came of the reset, and then of each action. See `rows_of`."""


def rows_of(
    observations: Float[np.ndarray, "slots size"],
    signals: Float[np.ndarray, "slots repeat signals"],
) -> Float[np.ndarray, "slots row"]:
    """One number that stands for the observation, and then the signals of each step."""
    marks = (observations * _weights(observations.shape[1])).sum(axis=1, keepdims=True)
    return np.concatenate([marks, signals.reshape(len(marks), -1)], axis=1)


def first_rows(observations: Float[np.ndarray, "slots size"], width: int) -> np.ndarray:
    """The rows of resets, which report none of their `width` signals."""
    return rows_of(observations, np.full((len(observations), 1, width), np.nan))


@cache
def _weights(size: int) -> np.ndarray:
    """All unlike, so that no change in one entry is undone by that in another."""
    return np.random.default_rng(0).uniform(1, 2, size)
