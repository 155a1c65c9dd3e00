"""An observation space as plain data, so that a saved policy needs no environment."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from textwrap import shorten
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.flattening import Flatten, flattener
from tailbound.errors import InputError
from tailbound.sizes import OBSERVATION_SIZE, require_at_most

USABLE = spaces.Box, spaces.MultiBinary, spaces.Discrete, spaces.MultiDiscrete


@dataclass(frozen=True)
class Observations:
    layout: str
    """JSON. Bounds are left out: they change nothing in how an observation is flattened."""
    mask: int = 0
    """How many flags of legal actions follow the flattened observation. `size` counts them."""

    @classmethod
    def of(cls, space: spaces.Space) -> "Observations":
        require_usable(space, (spaces.Text, *USABLE))
        layout = json.dumps(_describe(space))
        require_at_most(
            OBSERVATION_SIZE,
            spaces.flatdim(space),
            "numbers in a flattened observation",
            "Wrap the environment so that it gives fewer, such as a smaller image.",
        )
        return cls(layout)

    def with_mask(self, actions: Actions | None) -> "Observations":
        return replace(self, mask=sum(actions.counts) if actions else 0)

    @cached_property
    def space(self) -> spaces.Space:
        return _build(json.loads(self.layout))

    @cached_property
    def size(self) -> int:
        return spaces.flatdim(self.space) + self.mask

    @cached_property
    def readings(self) -> int:
        """How many things are observed. A category is one, however many entries it takes."""
        return _readings(self.space)

    @cached_property
    def _flatten(self) -> Flatten:
        return flattener(self.space)

    def flatten(self, observation: Any) -> NDArray[np.float32]:
        """A fresh float32 copy, in the order of `gymnasium.spaces.flatten`."""
        try:
            return self._flatten(observation)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise InputError(
                f"An observation does not fit the space {self.space} ({error}). "
                "Give observations that are in the declared space, or correct `observation_space`."
            ) from None

    def field(self, entry: int) -> str:
        """Where in an observation an entry of its flat form is, in words."""
        for path, part in parts_of(self.space):
            if entry < (size := spaces.flatdim(part)):
                return f"entry {entry} of {_named(path)}"
            entry -= size
        return "the action mask"


def parts_of(space: spaces.Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """The path and the space of each part that is no Dict or Tuple, in the order of flattening."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from parts_of(part, (*path, key))


def require_usable(space: spaces.Space, kinds: tuple[type, ...] = USABLE) -> None:
    unusable = []
    for path, part in parts_of(space):
        options = part.spaces if isinstance(part, spaces.OneOf) else [part]
        if not all(isinstance(leaf, kinds) for each in options for _, leaf in parts_of(each)):
            unusable.append((path, part))
    for path, part in unusable:
        keys = dict.fromkeys(place[:1] for place, _ in parts_of(space))
        kept = [key[0] for key in keys if all(key != place[:1] for place, _ in unusable)]
        drop = f"drop it, as in gymnasium.wrappers.FilterObservation(env, {kept}), or to " * bool(
            kept
        )
        raise InputError(
            f"A policy cannot read {_named(path)}, {shorten(str(part), 80)}, as a fixed size of "
            "numbers. "
            f"Give a function that wraps the environment, to {drop}turn it into a Box or a "
            "Discrete, with TransformObservation."
        )


def _named(path: tuple[Any, ...]) -> str:
    return "the observation" + "".join(f"[{key!r}]" for key in path)


def _readings(space: spaces.Space) -> int:
    match space:
        case spaces.Dict():
            return sum(map(_readings, space.values()))
        case spaces.Tuple():
            return sum(map(_readings, space))
        case spaces.Discrete() | spaces.MultiDiscrete():
            return math.prod(space.shape or ())
        case _:
            return spaces.flatdim(space)


def _describe(space: spaces.Space) -> list[Any]:
    match space:
        case spaces.Box():
            return ["box", list(space.shape)]
        case spaces.MultiBinary():
            return ["box", list(space.shape)]
        case spaces.Discrete():
            return ["discrete", int(space.n), int(space.start)]
        case spaces.MultiDiscrete():
            return ["multi-discrete", space.nvec.tolist(), space.start.tolist()]
        case spaces.Text():
            return ["text", space.max_length, "".join(space.character_list)]
        case spaces.OneOf():
            return ["one-of", [_describe(part) for part in space.spaces]]
        case spaces.Tuple():
            return ["tuple", [_describe(part) for part in space.spaces]]
        case spaces.Dict():
            return ["dict", [[_name(key), _describe(part)] for key, part in space.spaces.items()]]
        case _:
            raise ValueError(f"unknown observation space {space}")


def _name(key: Any) -> Any:
    """JSON holds text and numbers. Any other key, such as a tuple or an Enum, goes by its repr."""
    if isinstance(key, str | float | None):
        return key
    if isinstance(key, Integral):
        return key if isinstance(key, bool) else int(key)
    if type(key).__repr__ is object.__repr__:
        raise InputError(
            f"A Dict of observations has the key {key!r}, which has no name that we could save. "
            "Use strings as keys."
        )
    return repr(key)


def _build(layout: list[Any]) -> spaces.Space:
    match layout:
        case ["box", shape]:
            return spaces.Box(-np.inf, np.inf, tuple(shape))
        case ["discrete", n, start]:
            return spaces.Discrete(n, start=start)
        case ["multi-discrete", counts, starts]:
            return spaces.MultiDiscrete(counts, start=starts)
        case ["text", length, characters]:
            return spaces.Text(length, min_length=0, charset=characters)
        case ["one-of", parts]:
            return spaces.OneOf([_build(part) for part in parts])
        case ["tuple", parts]:
            return spaces.Tuple([_build(part) for part in parts])
        case ["dict", parts]:
            return spaces.Dict([(key, _build(part)) for key, part in parts])  # pairs keep the order
        case _:
            raise ValueError(f"unknown observation space {layout}")
