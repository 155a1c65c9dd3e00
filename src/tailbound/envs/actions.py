"""An action space as plain data: a flat list of ranges, and the form the environment wants."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from tailbound.errors import InputError
from tailbound.sizes import ACTION_SIZE, require_at_most

UNBOUNDED = 1e30  # the largest float often stands in for infinity
LARGEST_INTEGER = 2**24  # a policy computes in float32


class Part(NamedTuple):
    """One space that is no Dict or Tuple, within the actions."""

    path: tuple[Any, ...]
    entries: slice
    categorical: bool
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Actions:
    """Entry i lies in [low[i], high[i]]. If `categorical`, no entry's values have an order."""

    categorical: bool
    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    dtype: str
    nesting: str = ""
    """For a Dict or a Tuple, JSON that says how its parts make up the entries."""

    @classmethod
    def of(cls, space: Any, bounds: tuple[ArrayLike, ArrayLike] | None = None) -> "Actions":
        if isinstance(space, spaces.Dict | spaces.Tuple):
            return _joined(space, bounds)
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
                    "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of those."
                )
        values = (
            1 if isinstance(space, spaces.Box) else int(np.ravel(high - low).max(initial=0)) + 1
        )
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

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        found = list[Part]()
        for path, (categorical, shape, dtype) in _leaves(self._tree, ()):
            start = found[-1].entries.stop if found else 0
            entries = slice(start, start + math.prod(shape))
            found.append(Part(path, entries, categorical, tuple(shape), dtype))
        return tuple(found)

    @cached_property
    def unordered(self) -> NDArray[np.bool]:
        """Whether each entry is discrete."""
        return self._for_each_entry(lambda part: part.categorical)

    @cached_property
    def whole(self) -> NDArray[np.bool]:
        return self._for_each_entry(lambda part: not np.issubdtype(part.dtype, np.floating))

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """The number of values of each discrete entry."""
        return tuple(int(span) + 1 for span in np.subtract(self.high, self.low)[self.unordered])

    @property
    def mixed(self) -> bool:
        return bool(self.counts) and not self.categorical

    @property
    def bounds(self) -> tuple[NDArray, NDArray] | None:
        """As `action_bounds` gives them."""
        low, high = np.reshape([self.low, self.high], (2, *self.shape))
        return None if self.categorical else (low, high)

    def fit_within(self, space: Any) -> bool:
        """Whether these are the actions of `space`, or a narrower Box."""
        if self.nesting:
            try:
                return self == Actions.of(space, self.bounds)
            except InputError:
                return False
        if isinstance(space, spaces.Box) and not self.categorical:
            inside = space.shape == self.shape and all(
                space.contains(self.shaped(np.array(end)).astype(space.dtype))
                for end in (self.low, self.high)
            )
            return inside and self.integer != np.issubdtype(space.dtype, np.floating)
        discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        return discrete and self == Actions.of(space)

    def random(self, rng: np.random.Generator, mask: NDArray | None = None) -> Any:
        """One action, uniform within the bounds and among those that `mask` allows."""
        flat = rng.uniform(self.low, np.add(self.high, self.whole))
        flat = np.where(self.whole, np.floor(flat), flat)
        return self._allowed(flat, mask, rng.choice)

    def extreme(self, highest: bool, mask: NDArray | None = None) -> Any:
        flat = np.array(self.high if highest else self.low)
        return self._allowed(flat, mask, max if highest else min)

    def shaped(self, flat: ArrayLike) -> NDArray:
        """Flat actions in the space's own shape and dtype. Leading axes are kept.

        Each action of a Dict or a Tuple is one object of the array.
        """
        if self.nesting:
            rows = np.array(flat).reshape(-1, self.size)
            objects = (self.nested(row, _cast) for row in rows)
            return np.fromiter(objects, object).reshape(np.shape(flat)[:-1])
        actions = np.array(flat, dtype=self.dtype)
        return actions.reshape(actions.shape[:-1] + self.shape)

    def flat(self, action: Any) -> NDArray:
        """The inverse of `shaped`, for one action."""
        return np.concatenate([np.ravel(reduce(getitem, p.path, action)) for p in self.parts])

    def as_sample(self, action: Any) -> NDArray:
        """As a policy draws it: continuous entries within [−1, 1], and then each other one-hot."""
        flat, spans = self.flat(action) - self.low, np.subtract(self.high, self.low)
        places = (2 * flat + self.whole) / np.maximum(spans + self.whole, 1e-30) - 1
        hot = np.arange(max(self.counts, default=0)) == flat[self.unordered, None]
        return np.concatenate([places[~self.unordered].clip(-1, 1), hot.ravel()])

    def nested(self, flat: Any, cast: Callable[[Any, str], Any]) -> Any:
        """One flat action in the space's own structure, with `cast(array, dtype)` of each part."""
        leaves = (cast(flat[part.entries].reshape(part.shape), part.dtype) for part in self.parts)
        return _filled(self._tree, leaves)

    @cached_property
    def _tree(self) -> Any:
        leaf = [self.categorical, self.shape, self.dtype]
        return json.loads(self.nesting) if self.nesting else leaf

    def _for_each_entry(self, test: Callable[[Part], bool]) -> NDArray[np.bool]:
        return np.repeat([*map(test, self.parts)], [math.prod(p.shape) for p in self.parts])

    def _allowed(self, flat: NDArray, mask: NDArray | None, pick: Callable[[Any], Any]) -> Any:
        if mask is not None and len(mask):
            groups = np.split(mask, np.cumsum(self.counts)[:-1])
            picked = [pick(np.flatnonzero(group)) for group in groups]
            flat[self.unordered] = np.array(self.low)[self.unordered] + picked
        return self.shaped([flat])[0]


def _joined(space: spaces.Dict | spaces.Tuple, bounds: Any) -> Actions:
    """`bounds` are flat, or single numbers. Those of discrete entries are not read."""
    found = list[Actions]()

    def described(space: Any) -> Any:
        if isinstance(space, spaces.Tuple):
            return ["tuple", [[index, described(part)] for index, part in enumerate(space)]]
        if isinstance(space, spaces.Dict):
            for key in (key for key in space if type(key) not in (str, int)):
                raise InputError(f"A Dict of actions has the key {key!r}. Use strings as keys.")
            return ["dict", [[key, described(part)] for key, part in space.items()]]
        start = sum(each.size for each in found)
        found.append(one := Actions.of(space, _bounds_of(space, start, bounds)))
        return [one.categorical, one.shape, one.dtype]

    nesting = json.dumps(described(space))
    low, high = (sum((getattr(each, end) for each in found), ()) for end in ("low", "high"))
    if not low or any(np.size(end) not in (1, len(low)) for end in bounds or ()):
        raise InputError(f"{space} needs an entry, and any action_bounds one number for each.")
    dtype = "int64" if all(each.integer for each in found) else "float32"
    categorical = all(each.categorical for each in found)
    joined = Actions(categorical, low, high, (len(low),), dtype, nesting)
    size = joined.size + len(joined.counts) * (max(joined.counts, default=1) - 1)
    require_at_most(ACTION_SIZE, size, f"numbers to choose in {space}", "Let it take fewer.")
    return joined


def _cast(part: NDArray, dtype: str) -> Any:
    """A Discrete takes a number, which can index a dict as an array cannot."""
    cast = part.astype(dtype)
    return cast if cast.dtype.kind == "f" else cast[()]


def _bounds_of(space: Any, start: int, bounds: Any) -> Any:
    if bounds is None or not isinstance(space, spaces.Box):
        return None
    stop = start + math.prod(space.shape)
    return [np.resize(end, stop)[start:].reshape(space.shape) for end in bounds]


def _leaves(tree: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if len(tree) == 3:
        yield path, tree
    else:
        yield from (leaf for key, part in tree[1] for leaf in _leaves(part, (*path, key)))


def _filled(tree: Any, leaves: Iterator[Any]) -> Any:
    if len(tree) == 3:
        return next(leaves)
    parts = {key: _filled(part, leaves) for key, part in tree[1]}
    return parts if tree[0] == "dict" else tuple(parts.values())


def _box_bounds(space: spaces.Box, bounds: tuple[ArrayLike, ArrayLike] | None) -> tuple[Any, Any]:
    low, high = space.low.astype(float), space.high.astype(float)
    if bounds is not None:
        try:
            inner = [np.broadcast_to(np.asarray(end, float), space.shape) for end in bounds]
            fits = len(inner) == 2 and np.all(inner[0] <= inner[1])
        except ValueError, TypeError:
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
