"""From any way of naming an environment to something that can make it."""

import importlib
import inspect
import json
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.utils import EzPickle

from tailbound.envs import libraries, tasks
from tailbound.envs.adapters import adapted
from tailbound.envs.as_gymnasium import AsGymnasium
from tailbound.envs.batches.slots import BatchedVecEnv, Lead
from tailbound.envs.batches.vector import Vector
from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.foreign.interpreter import Elsewhere, Interpreter
from tailbound.envs.foreign.names import Found, maker
from tailbound.envs.host import mujoco_warnings
from tailbound.envs.host.dialects import Borrowed, close, core_of, is_a, time_limit_of
from tailbound.envs.host.env import HostConfig
from tailbound.envs.host.simulator import Recipe, Simulator
from tailbound.envs.host.vec_env import VecEnv
from tailbound.envs.host.watchdog import WATCHDOG
from tailbound.envs.host.wrappers import make_registered
from tailbound.envs.wide import as_precise_as_asked
from tailbound.errors import InputError, did_you_mean, require_extra
from tailbound.guard import Guard
from tailbound.hardware.precision import users_precision
from tailbound.pipes import as_bytes
from tailbound.user_file import MOVED_TO, defined_in, importing, module_name, split_name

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
    """These two are as in `HostConfig`."""

    @property
    def host_config(self) -> HostConfig:
        """This is enough for an instance that is only looked at."""
        return HostConfig(self.make, folder=self.folder, mass=self.mass, open=self.open)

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


@users_precision()
def factory_for(env: Any, kwargs: Mapping[str, Any] | None = None) -> EnvFactory:
    mujoco_warnings.watch()
    if not isinstance(kwargs, Mapping | None):
        raise InputError(f'env_kwargs must map names to values, as in {{"size": 8}}: {kwargs!r}.')
    arguments = dict(kwargs or {})
    if isinstance(env, Elsewhere):
        factory = _from_elsewhere(env, arguments)
    elif isinstance(env, str | Path):
        factory = _from_name(str(env), arguments)
    else:
        factory = _from_value(name_of(env), env, arguments)
    saved = json.loads(json.dumps(as_saved(arguments, keys=int | float | None)))
    return replace(factory, kwargs=saved, given=env, arguments=arguments)


def name_of(env: Any) -> str:
    if isinstance(env, str | Path):
        return str(env)
    if isinstance(env, Elsewhere):
        return env.name
    if isinstance(env, tuple) and env:  # Gymnax gives an environment with its parameters
        return name_of(env[0])
    if is_object(env):
        return getattr(getattr(env, "spec", None), "id", _core_name(env))
    return getattr(env, "__name__", type(env).__name__)


def is_object(env: Any) -> bool:
    """Whether this is an environment itself, and not a name, a class or a factory."""
    named = isinstance(env, str | Path | type | Elsewhere)
    return not named and (hasattr(env, "step") or not callable(env))


def _from_name(name: str, kwargs: dict[str, Any]) -> EnvFactory:
    if name in tasks.NAMES:
        task = tasks.load(name)
        factory = _from_value(name, task.make, kwargs)
        return replace(factory, preset=task, own=False, horizon=tasks.HORIZONS[name], core=name)
    if parts := split_name(name):
        value = defined_in(*parts)
        factory = _from_value(name, value, kwargs, MOVED_TO.get(module_name(parts[0])))
        return replace(factory, file=parts[0].resolve())
    if name.endswith(".py"):
        raise InputError(f"Say which class or function in the file to use, as in {name}:MyEnv.")
    if constructor := libraries.constructor_of(name):
        return replace(_from_value(name, constructor, kwargs), core=name)
    if name in tasks.MUJOCO:
        require_extra("mujoco", "mujoco")
    return replace(_from_id(name, kwargs), preset=tasks.MUJOCO.get(name, tasks.Preset()))


def _from_elsewhere(env: Elsewhere, kwargs: dict[str, Any]) -> EnvFactory:
    for name in (name for name, value in kwargs.items() if b"Opaque" in as_bytes(value)):
        raise InputError(
            f"The argument {name} cannot be sent to another Python. Give numbers, text, arrays, "
            "or lists and dicts of them."
        )
    interpreter = Interpreter(env.python)
    *found, parameters = interpreter.ask("look_up", env.name, kwargs)
    known = dict(zip(Found._fields, found, strict=False), constructor=_taking(parameters))
    make = maker(env.name, kwargs)
    return EnvFactory(env.name, make, python=env.python, open=interpreter.open, **known)


def _taking(parameters: dict[str, Any]) -> Any:
    """It stands for a constructor in another Python, of which only the signature is used."""
    kind: Any = inspect.Parameter
    named = [kind(k, kind.KEYWORD_ONLY, default=v) for k, v in parameters.items() if k != "**"]
    stand_in: Any = lambda: None  # noqa: E731
    others = [kind("_others", kind.VAR_KEYWORD)] * ("**" in parameters)
    stand_in.__signature__ = inspect.Signature(named + others)
    return stand_in


def _from_id(name: str, kwargs: dict[str, Any]) -> EnvFactory:
    module, _, env_id = name.rpartition(":")
    try:
        if module:
            with importing(module, module):
                importlib.import_module(module)
        spec = gymnasium.spec(env_id)
    except ImportError as error:
        raise InputError(
            f"Cannot import {module!r}: {error}. Install it, or give file.py:name."
        ) from None
    except gymnasium.error.Error:
        near = did_you_mean(env_id, [*tasks.NAMES, *gymnasium.registry])
        raise InputError(
            f"Unknown environment {name!r}.{near} "
            f"Give a built-in task ({', '.join(tasks.NAMES)}), a Gymnasium id, module:EnvId, "
            "or path/to/file.py:name."
        ) from None
    horizon = kwargs.get("max_episode_steps") or spec.max_episode_steps
    # With no wrapper around the time limit we apply it ourselves, so that `horizon` can lift it.
    limit = {} if spec.additional_wrappers else {"max_episode_steps": -1}
    make = partial(make_registered, spec, **kwargs | limit)  # a worker has not registered the id
    try:
        with WATCHDOG, Guard(folder := MOVED_TO.get(module)):
            (first := make()).close()
    except (TypeError, ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise InputError(f"Cannot make {name}: {error}") from None
    shipped = str(spec.entry_point).startswith(("gymnasium.", "tailbound."))
    task = spec.kwargs["name"] if spec.namespace == "tailbound" else None
    return EnvFactory(
        name,
        make,
        horizon=None if horizon == -1 else horizon,
        own=bool(module) or not shipped,
        constructor=spec,
        core=task or _core_name(first),
        ends_itself=bool(spec.additional_wrappers),
        folder=folder,
    )


def _from_value(
    name: str, value: Any, kwargs: dict[str, Any], folder: str | None = None
) -> EnvFactory:
    with WATCHDOG, Guard(folder):
        if not is_object(value):
            return replace(_from_constructor(name, value, kwargs, folder), folder=folder)
        if kwargs:
            raise InputError("env_kwargs go to a constructor. Give the class, not an object of it.")
        factory = _as_batched(name, value, False, folder) or _as_compiled(name, value)
        return factory or replace(_from_object(name, value), folder=folder)


def _from_constructor(
    name: str, constructor: Any, kwargs: dict[str, Any], folder: str | None
) -> EnvFactory:
    try:
        inspect.signature(constructor).bind(**kwargs)
    except TypeError as error:
        raise InputError(f"Cannot make {name}: {error}. Correct env_kwargs.") from None
    make = partial(constructor, **kwargs)
    first = make()
    ours = not _is_held_by(constructor, core_of(first))  # `lambda: env` makes nothing
    if factory := _as_batched(name, first, ours, folder) or _as_compiled(name, first):
        return replace(factory, constructor=constructor)
    factory = _described(name, make, first)
    if not ours:
        return _from_object(name, first)
    close(first)
    return replace(factory, constructor=constructor)


def _is_held_by(factory: Any, core: Any) -> bool:
    if not inspect.isfunction(factory):
        return False
    held = inspect.getclosurevars(factory)
    values = [*held.nonlocals.values(), *held.globals.values(), *(factory.__defaults__ or ())]
    return any(core_of(value) is core for value in values)


def _as_batched(name: str, env: Any, ours: bool, folder: str | None) -> EnvFactory | None:
    """There is only ever this one batch, which is closed at the end if it is `ours`."""
    if not isinstance(env, gymnasium.vector.VectorEnv):
        return None
    batch = Vector(env, ours, folder)
    return EnvFactory(
        name,
        lambda: env,
        horizon=batch.horizon,
        only=True,
        core=_core_name(env),
        make_vector=partial(BatchedVecEnv, batch),
        slots=batch.size,
        open=partial(Lead, batch),
    )


def _as_compiled(name: str, env: Any) -> EnvFactory | None:
    env = env if hasattr(env, "observe") or is_a(env, "Env") else adapted(env)
    if isinstance(env, CompiledEnv) and not isinstance(env, gymnasium.Env):
        core, env = _core_name(env), as_precise_as_asked(env)
        return EnvFactory(name, partial(AsGymnasium, env), env, env.horizon, core=core)
    return None


def _from_object(name: str, env: Any) -> EnvFactory:
    factory = _described(name, lambda: env, env)
    try:
        # A deep copy can share its random generator with the original.
        make = partial(pickle.loads, cloudpickle.dumps(env))
        close(make())
    except Exception:
        return factory.borrowing(env)
    return replace(factory, make=make, suspect=env if isinstance(core_of(env), EzPickle) else None)


def _described(name: str, make: Callable[[], Any], env: Any) -> EnvFactory:
    """Describe what `make` gives from one instance."""
    needed = ("reset", "step", "observation_space", "action_space")
    if not all(hasattr(env, a) for a in needed):
        raise InputError(f"{name} is not an environment. Give one with {', '.join(needed)}.")
    horizon = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    ends_itself = time_limit_of(env) is not None
    return EnvFactory(name, make, horizon=horizon, core=_core_name(env), ends_itself=ends_itself)


def _core_name(env: Any) -> str:
    return type(core_of(env)).__name__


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
