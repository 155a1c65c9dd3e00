"""What a trained policy carries with it about its training."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from tailbound.envs.factory import as_saved
from tailbound.envs.info import EnvInfo
from tailbound.risk.constraint import MEAN_RETURN, Constraint, limits_of, objective_of
from tailbound.risk.history import History

Histories = tuple[tuple[str, History], ...]
"""Each total's name, with its history."""


@dataclass(frozen=True)
class PlayedTask:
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
    """See `EnvFactory.core`."""
    record: Histories = ()
    """What this very policy's episodes there came to."""
    randomise: str = "{}"
    """JSON."""

    @classmethod
    def of(cls, env_info: EnvInfo, record: Histories = ()) -> "PlayedTask":
        factory = env_info.factory
        kwargs = json.dumps(as_saved(dict(factory.arguments)))
        horizon = env_info.horizon if env_info.truncates else None
        known = factory.name, kwargs, factory.own, horizon, factory.horizon, factory.core
        return cls(*known, record, json.dumps(factory.randomise))


@dataclass(frozen=True)
class Origin:
    task: PlayedTask = field(default_factory=PlayedTask)
    """The task that it was trained on."""
    held_out: PlayedTask | None = None
    constraints: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """Signals that `info` left out at some steps."""
    histories: Histories = ()
    """Later verdicts use these, which hold also what the policies before it can tell of it."""
    scrambled_seeds: bool = True
    """False if its verdict's episodes had `Seeds.numbers` for their seeds."""
    objective: str = str(MEAN_RETURN)

    @classmethod
    def of(cls, env_info: EnvInfo, goals: Sequence[Constraint]) -> "Origin":
        limits, objective = tuple(map(str, limits_of(goals))), str(objective_of(goals))
        return cls(PlayedTask.of(env_info), constraints=limits, objective=objective)
