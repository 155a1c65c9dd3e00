"""Noise on what is observed, in the observation's own units and structure."""

from typing import Any

import numpy as np
from gymnasium import spaces
from jaxtyping import Float

from tailbound.envs.host.dialects import MASK
from tailbound.envs.observations import parts_of


def continuous_entries(space: spaces.Space) -> Float[np.ndarray, " observation"]:
    """1 where an entry of the flat observation is of a Box: a category cannot be slightly off."""
    paths, parts = zip(*parts_of(space), strict=True)
    moved = [
        isinstance(p, spaces.Box) and MASK not in at for at, p in zip(paths, parts, strict=True)
    ]
    return np.repeat(np.array(moved, np.float32), [*map(spaces.flatdim, parts)])


def noisy(space: spaces.Space, value: Any, size: float, rng: np.random.Generator) -> Any:
    if isinstance(space, spaces.Dict):
        return {
            key: value[key] if key == MASK else noisy(part, value[key], size, rng)
            for key, part in space.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(noisy(*pair, size, rng) for pair in zip(space.spaces, value, strict=True))
    if not isinstance(space, spaces.Box):
        return value
    moved = value + size * rng.standard_normal(space.shape)
    return moved.astype(np.result_type(space.dtype, np.float32))
