"""A space of any Gym or Gymnasium as plain data, and from that as one of our Gymnasium."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailbound.envs.host.dialects import is_a


def as_plain(space: Any) -> tuple[Any, ...]:
    if is_a(space, "Box"):
        return "Box", {"low": space.low, "high": space.high, "dtype": np.dtype(space.dtype).name}
    if is_a(space, "Discrete"):
        return "Discrete", {"n": int(space.n), "start": int(getattr(space, "start", 0))}
    if is_a(space, "MultiDiscrete"):
        return "MultiDiscrete", {"nvec": space.nvec, "start": getattr(space, "start", None)}
    if is_a(space, "MultiBinary"):
        return "MultiBinary", {"n": space.n}
    if is_a(space, "Dict"):
        return "Dict", [(key, as_plain(part)) for key, part in space.spaces.items()]
    if is_a(space, "Tuple", "OneOf"):
        return "Tuple" if is_a(space, "Tuple") else "OneOf", [*map(as_plain, space.spaces)]
    return "other", repr(space)


def as_ours(space: Any) -> Any:
    """`space` may be plain already."""
    from gymnasium import spaces  # the other Python may have none

    if isinstance(space, spaces.Space):
        return space
    kind, parts = space if isinstance(space, tuple) else as_plain(space)
    if kind == "Dict":
        return spaces.Dict([(key, as_ours(part)) for key, part in parts])  # pairs keep the order
    if kind in ("Tuple", "OneOf"):
        return getattr(spaces, kind)([*map(as_ours, parts)])
    if kind == "other":
        return type("Other", (spaces.Space,), {"__repr__": lambda _: parts})()
    return getattr(spaces, kind)(**parts)
