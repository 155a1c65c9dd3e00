"""What a trained policy carries with it about its training."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from tailbound.envs.source import as_saved
from tailbound.envs.world import World
from tailbound.risk.constraint import Constraint
from tailbound.risk.history import History

Histories = tuple[tuple[str, History], ...]
"""By the name of the total."""


@dataclass(frozen=True)
class Task:
    """An environment as it was played."""

    env: str = ""
    env_kwargs: str = "{}"
    """JSON."""
    own_env: bool = True
    horizon: int | None = None
    """Where episodes were cut, if anywhere."""
    declared_horizon: int | None = None
    """The environment's own. Where `horizon` is another, the user asked for that."""
    core: str = ""
    """See `Source.core`."""
    record: Histories = ()
    """Of the episodes that this very policy played there."""

    @classmethod
    def of(cls, world: World, record: Histories = ()) -> "Task":
        source = world.source
        kwargs = json.dumps(as_saved(dict(source.arguments)))
        horizon = world.horizon if world.truncates else None
        return cls(source.name, kwargs, source.own, horizon, source.horizon, source.core, record)


@dataclass(frozen=True)
class Origin:
    task: Task = field(default_factory=Task)
    """That of training."""
    held_out: Task | None = None
    constraints: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """Signals that `info` left out at some steps."""
    histories: Histories = ()
    """For later verdicts: also what the policies before it can tell of it."""
    scrambled_seeds: bool = True
    """False if its verdict's episodes had `Seeds.numbers` for their seeds."""

    @classmethod
    def of(cls, world: World, constraints: Sequence[Constraint]) -> "Origin":
        return cls(Task.of(world), constraints=tuple(map(str, constraints)))
