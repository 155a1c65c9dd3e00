"""An action space as plain data: a flat list of ranges, and the form the environment wants."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from tailbound.errors import InputError
from tailbound.sizes import ACTION_SIZE, require_at_most

UNBOUNDED = 1e30  # the largest float often stands in for infinity
LARGEST_INTEGER = 2**24  # a policy computes in float32


@dataclass(frozen=True)
class Actions:
    """Entry i lies in [low[i], high[i]]. If `categorical`, its values have no order."""

    categorical: bool
    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, space: Any, bounds: tuple[ArrayLike, ArrayLike] | None = None) -> "Actions":
        if bounds is not None and not isinstance(space, spaces.Box):
            raise InputError(f"action_bounds narrows a Box, but the actions are {space}. Omit it.")
        match space:
            case spaces.Box():
                low, high = _box_bounds(space, bounds)
            case spaces.Discrete():
                low, high = space.start, space.start + space.n - 1
            case spaces.MultiDiscrete():
                low, high = space.start, space.start + space.nvec - 1
            case spaces.MultiBinary():
                low, high = np.zeros(space.shape), np.ones(space.shape)
            case _:
                raise InputError(
                    f"Actions of {space} are not supported. Wrap the environment so that it takes "
                    "Box, Discrete, MultiDiscrete or MultiBinary."
                )
        values = 1 if isinstance(space, spaces.Box) else int(np.max(high - low, initial=0)) + 1
        require_at_most(
            ACTION_SIZE,
            np.size(low) * values,
            f"numbers to choose in each action of {space}",
            "Wrap the environment so that it takes fewer; an integer Box suits a long range.",
        )
        low, high = (tuple(np.ravel(end).astype(float).tolist()) for end in (low, high))
        return cls(
            not isinstance(space, spaces.Box), low, high, space.shape or (), str(space.dtype)
        )

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def integer(self) -> bool:
        return not np.issubdtype(self.dtype, np.floating)

    @property
    def bounds(self) -> tuple[NDArray, NDArray] | None:
        """As `action_bounds` gives them."""
        low, high = np.reshape([self.low, self.high], (2, *self.shape))
        return None if self.categorical else (low, high)

    def fit_within(self, space: Any) -> bool:
        """Whether these are the actions of `space`, or a narrower Box."""
        if isinstance(space, spaces.Box) and not self.categorical:
            inside = space.shape == self.shape and all(
                space.contains(self.shaped(np.array(end)).astype(space.dtype))
                for end in (self.low, self.high)
            )
            return inside and self.integer != np.issubdtype(space.dtype, np.floating)
        return self.categorical and not isinstance(space, spaces.Box) and self == Actions.of(space)

    def random(self, rng: np.random.Generator) -> Any:
        """One action, uniform within the bounds."""
        flat = rng.uniform(self.low, np.add(self.high, self.integer))
        return self.shaped([np.floor(flat) if self.integer else flat])[0]

    def shaped(self, flat: ArrayLike) -> NDArray:
        """Flat actions in the space's own shape and dtype. Leading axes are kept."""
        actions = np.array(flat, dtype=self.dtype)
        return actions.reshape(actions.shape[:-1] + self.shape)


def _box_bounds(space: spaces.Box, bounds: tuple[ArrayLike, ArrayLike] | None) -> tuple[Any, Any]:
    low, high = space.low.astype(float), space.high.astype(float)
    if bounds is not None:
        try:
            inner = [np.broadcast_to(np.asarray(end, float), space.shape) for end in bounds]
            fits = len(inner) == 2 and np.all(inner[0] <= inner[1])
        except (ValueError, TypeError):
            inner, fits = [], False
        if (
            not fits
            or np.any(np.float32(inner[0]) < np.float32(low))
            or np.any(np.float32(inner[1]) > np.float32(high))
        ):
            raise InputError(f"action_bounds must be (low, high) inside {space}, not {bounds}.")
        low, high = np.maximum(low, inner[0]), np.minimum(high, inner[1])
    whole = not np.issubdtype(space.dtype, np.floating)
    if max(np.abs(low).max(), np.abs(high).max()) >= (LARGEST_INTEGER if whole else UNBOUNDED):
        raise InputError(
            f"The actions {space} have no usable bounds, so their scale is unknown. "
            "Give action_bounds=(low, high), or --action-bounds LOW HIGH."
        )
    if whole:
        return np.ceil(low), np.floor(high)
    return _float32_towards(low, high), _float32_towards(high, low)


def _float32_towards(bound: NDArray, other: NDArray) -> NDArray:
    """Round a bound inwards, so that a float32 action on it is inside a float64 space."""
    rounded = bound.astype(np.float32)
    outside = (rounded - bound) * (other - bound) < 0
    return np.where(outside, np.nextafter(rounded, other.astype(np.float32)), rounded)
