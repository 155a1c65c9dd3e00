"""A user's own tabular task, from the matrices that textbooks write."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tailbound.envs.tabular import Tabular
from tailbound.errors import InputError, require


def tabular(
    transitions: ArrayLike,
    reward: ArrayLike,
    cost: ArrayLike,
    *,
    horizon: int,
    start: int | ArrayLike = 0,
    terminal: Sequence[int] = (),
) -> Tabular:
    """An environment that `solve`, `train` and `evaluate` all take.

    Args:
        transitions: The chance of each next state, indexed [state, action, next state].
        reward: Indexed [state, action] or [state, action, next state].
        cost: Likewise.
        horizon: The most steps in an episode.
        start: The first state, or the chance of each.
        terminal: States that end the episode on being entered.
    """
    require("horizon", horizon or 0, 1, whole=True)
    chances = _numbers("transitions", transitions)
    if chances.ndim != 3 or chances.shape[0] != chances.shape[2] or not chances.size:
        raise InputError(
            f"transitions must have the shape (states, actions, states), not {chances.shape}."
        )
    count, final = len(chances), np.zeros(len(chances), bool)
    for state in terminal:
        require("a terminal state", state, 0, count - 1, whole=True)
        final[state] = True
    if np.ndim(start) == 0:
        require("start", start, 0, count - 1, whole=True)
        start = np.arange(count) == start
    start = _numbers("start", start)
    if start.shape != (count,) or start[final].any():
        raise InputError(f"start must be a state, or {count} chances, and never a terminal state.")
    chances[final] = np.eye(1, count)  # no step is taken from there, so its rows may be anything
    chances = _distributions("transitions", chances)
    # Keep only as many outcomes as the most branching action has.
    kept = np.argsort(chances == 0, axis=-1, stable=True)[..., : (chances > 0).sum(axis=-1).max()]
    payments = (_by_outcome("reward", reward, kept), _by_outcome("cost", cost, kept))
    probability = np.take_along_axis(chances, kept, axis=-1)
    return Tabular(probability, kept, *payments, _distributions("start", start), final, horizon)


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers ({error}).") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    return array


def _distributions(name: str, chances: np.ndarray) -> np.ndarray:
    sums = chances.sum(axis=-1, keepdims=True)
    if len(wrong := np.argwhere((chances < 0) | (np.abs(sums - 1) > 1e-5))):
        place = wrong[0, :-1].tolist()
        raise InputError(
            f"{name}{place or ''} must be chances: none negative, and summing to 1. "
            f"They sum to {sums[*place, 0]:g}, and the least is {chances[*place, :].min():g}."
        )
    return chances / sums


def _by_outcome(name: str, values: ArrayLike, kept: np.ndarray) -> np.ndarray:
    array, pairs = _numbers(name, values), kept.shape[:2]
    if array.shape == pairs:
        return np.broadcast_to(array[..., None], kept.shape)
    if array.shape != (full := (*pairs, pairs[0])):
        raise InputError(f"{name} must have the shape {pairs} or {full}, not {array.shape}.")
    return np.take_along_axis(array, kept, axis=-1)
