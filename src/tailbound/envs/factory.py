"""Something that can make an environment, with what is known of it before it has played."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from tailbound.envs import tasks
from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.host.dialects import Borrowed
from tailbound.envs.host.env import HostConfig
from tailbound.envs.host.ranges import Range
from tailbound.envs.host.simulator import Recipe, Simulator
from tailbound.envs.host.vec_env import VecEnv

NOT_SAVED = "<not saved: "


@dataclass(frozen=True)
class EnvFactory:
    name: str
    make: Callable[..., Any]
    """Gives a new Gymnasium environment each time, also for a compiled one."""
    compiled: CompiledEnv | None = None
    horizon: int | None = None
    """The declared horizon, if any."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """The constructor's arguments, as JSON holds them."""
    preset: tasks.Preset = field(default_factory=tasks.Preset)
    own: bool = True
    """A user's own environment can change between runs under one name, and is never made
    from a name that a file gives."""
    file: Path | None = None
    """Where it is defined, if it was named as file.py:name."""
    only: bool = False
    """`make` gives the user's own object every time, because it cannot be copied."""
    suspect: Any = None
    """An object that is copied by calling its constructor again, which loses later changes."""
    given: Any = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What `factory_for` got, so that it can be asked again with one argument changed."""
    constructor: Any = None
    """The class, factory or Gymnasium spec that takes them."""
    core: str = ""
    """The name of its class under all wrappers, which is the same however it is spelt."""
    ends_itself: bool = False
    """It holds the `TimeLimit` that declares its horizon."""
    folder: str | None = None
    """The working folder that importing it led to."""
    make_vector: Callable[[HostConfig, int], VecEnv] | None = None
    """It makes that many slots at once, for a simulator that does its own batching."""
    slots: int | None = None
    """The size of a batch that is given, and cannot be changed."""
    python: str | None = None
    """The other Python that runs it, if any."""
    open: Callable[[Recipe], Any] = Simulator
    mass: float = 1.0
    ranges: tuple[Range, ...] = ()
    """These three are as in `HostConfig`."""

    @property
    def randomise(self) -> dict[str, list[float]]:
        return {name: [low, high] for name, low, high, _ in self.ranges}

    @property
    def host_config(self) -> HostConfig:
        """This is enough for an instance that is only looked at."""
        config = HostConfig(self.make, folder=self.folder, mass=self.mass, open=self.open)
        return (
            config if self.compiled else config._replace(ranges=self.ranges)
        )  # that draws its own

    @property
    def registered_arguments(self) -> dict[str, Any]:
        """The arguments that its registration, or a `partial`, gives the constructor."""
        spec = isinstance(self.constructor, EnvSpec)
        return self.constructor.kwargs if spec else getattr(self.constructor, "keywords", {})

    @property
    def defaults(self) -> dict[str, Any]:
        """Each argument's value when none is given."""
        named = {p.name: p.default for p in self._parameters if p.default is not p.empty}
        return named | self.registered_arguments

    def takes(self, argument: str) -> bool:
        if argument == "max_episode_steps" and isinstance(self.constructor, EnvSpec):
            return True
        return any(p.name == argument or p.kind is p.VAR_KEYWORD for p in self._parameters)

    @property
    def _parameters(self) -> list[inspect.Parameter]:
        function = self.constructor
        if isinstance(function, EnvSpec):
            entry = function.entry_point
            function = load_env_creator(entry) if isinstance(entry, str) else entry
        return list(inspect.signature(function).parameters.values()) if function else []

    def borrowing(self, env: Any) -> "EnvFactory":
        return replace(self, make=partial(Borrowed, env), only=True)


def as_saved(value: Any, keys: Any = str) -> Any:
    """The value as JSON can hold it, with a mark for what it cannot. `keys` may also be keys."""
    if isinstance(value, dict) and all(isinstance(key, str | keys) for key in value):
        return {key: as_saved(part, keys) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [as_saved(part, keys) for part in value]
    if isinstance(value, str | int | float | None):
        return value
    if as_list := getattr(value, "tolist", None):
        return as_saved(as_list(), keys)
    return f"{NOT_SAVED}{type(value).__name__}>"
