"""What a trained policy carries with it about its training."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from tailbound.envs.world import World
from tailbound.risk.constraint import Constraint
from tailbound.risk.history import History


@dataclass(frozen=True)
class Origin:
    env: str = ""
    env_kwargs: str = "{}"
    """JSON."""
    own_env: bool = True
    horizon: int | None = None
    """Where episodes were cut, if anywhere."""
    constraints: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """Signals that `info` left out at some steps."""
    histories: tuple[tuple[str, History], ...] = ()
    """By the name of the total, for later verdicts on the same environment."""

    @classmethod
    def of(cls, world: World, constraints: Sequence[Constraint]) -> "Origin":
        source, horizon = world.source, world.horizon if world.truncates else None
        kwargs = json.dumps(source.kwargs)
        return cls(source.name, kwargs, source.own, horizon, tuple(map(str, constraints)))
