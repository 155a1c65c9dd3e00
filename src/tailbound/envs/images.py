"""Which parts of an observation are images."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from tailbound.envs.observations import parts_of

SMALLEST_SIDE, SMALLEST_SIDE_IF_GREY, MOST_CHANNELS = 5, 16, 16


class Image(NamedTuple):
    start: int
    """Its first entry in the flat observation."""
    height: int
    width: int
    channels: int
    channels_first: bool

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels


def images_in(space: spaces.Space) -> tuple[Image, ...]:
    """A Box with channels first or last; or a grey one of bytes or shares, as a table is not."""
    found, start = [], 0
    for _, part in parts_of(space):
        if isinstance(part, spaces.Box | spaces.MultiBinary) and (shape := _sides(part)):
            found.append(Image(start, *shape))
        start += spaces.flatdim(part)
    return tuple(found)


def _sides(space: spaces.Box | spaces.MultiBinary) -> tuple[int, int, int, bool] | None:
    shape = space.shape
    if len(shape) == 2 and min(shape) >= SMALLEST_SIDE_IF_GREY:
        low, high = np.min(getattr(space, "low", 0)), np.max(getattr(space, "high", 1))
        return (*shape, 1, False) if low == 0 and high in (1, 255) else None
    if len(shape) < 3:
        return None
    first = shape[0] < shape[-1] and len(shape) == 3
    channels, sides = (shape[0], shape[1:]) if first else (math.prod(shape[2:]), shape[:2])
    fits = channels <= MOST_CHANNELS and min(sides) >= SMALLEST_SIDE
    return (sides[0], sides[1], channels, first) if fits else None
