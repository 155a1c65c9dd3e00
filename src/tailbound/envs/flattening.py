"""Observations as flat arrays, laid out as `gymnasium.spaces.flatten` lays them out.

Gymnasium's own function checks nothing: it reads a value under a discrete range as one from the
top of that range, and a masked value as the number behind the mask. These raise `ValueError`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Flat = NDArray[np.float32]
Flatten = Callable[[Any], Flat]


def flattener(space: spaces.Space) -> Flatten:
    """The space is taken apart once, and not at every step."""
    match space:
        case spaces.Box():
            return partial(_box, spaces.flatdim(space))
        case spaces.Discrete():
            return partial(_discrete, int(space.start), int(space.n))
        case spaces.MultiDiscrete():
            counts = space.nvec.ravel()
            return partial(_multi_discrete, space.start.ravel(), counts, counts.cumsum() - counts)
        case spaces.Tuple():
            return partial(_joined, [flattener(part) for part in space.spaces])
        case spaces.Dict():
            return partial(_dict, list(space), [flattener(part) for part in space.values()])
        case spaces.OneOf():
            parts = [flattener(part) for part in space.spaces]
            return partial(_one_of, parts, spaces.flatdim(space))
        case _:
            return lambda text: np.array(spaces.flatten(space, text), np.float32)


def _unmasked(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError("it has masked values; fill them in, as with its method `filled`")
    return value


def _box(size: int, value: Any) -> Flat:
    return np.array(_unmasked(value), np.float32).reshape(size)


def _index(start: int, count: int, value: Any) -> int:
    number = value if type(value) is int else np.asarray(_unmasked(value)).item()
    if not (start <= number < start + count and number == int(number)):
        raise ValueError(f"{number!r} is not a whole number from {start} to {start + count - 1}")
    return int(number) - start


def _discrete(start: int, count: int, value: Any) -> Flat:
    flat = np.zeros(count, np.float32)
    flat[_index(start, count, value)] = 1
    return flat


def _multi_discrete(starts: NDArray, counts: NDArray, offsets: NDArray, value: Any) -> Flat:
    places = np.asarray(_unmasked(value)).reshape(len(counts)) - starts
    if not ((places >= 0) & (places < counts) & (places % 1 == 0)).all():
        raise ValueError(f"{value!r} is outside it")
    flat = np.zeros(offsets[-1] + counts[-1], np.float32)
    flat[offsets + places.astype(int)] = 1
    return flat


def _joined(parts: Sequence[Flatten], values: Any) -> Flat:
    return np.concatenate([part(value) for part, value in zip(parts, values, strict=True)])


def _dict(keys: Sequence[Any], parts: Sequence[Flatten], values: Any) -> Flat:
    try:
        ordered = [values[key] for key in keys]
    except KeyError:  # a key that JSON cannot hold is known by its repr
        named = {repr(key): value for key, value in values.items()} | dict(values)
        ordered = [named[key] for key in keys]
    return _joined(parts, ordered)


def _one_of(parts: Sequence[Flatten], size: int, value: Any) -> Flat:
    index = _index(0, len(parts), value[0])
    chosen = parts[index](value[1])
    flat = np.full(size, chosen[0])
    flat[0], flat[1 : 1 + len(chosen)] = index, chosen
    return flat
