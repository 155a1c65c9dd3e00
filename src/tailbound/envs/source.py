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
from gymnasium.utils import EzPickle

from tailbound.envs import tasks
from tailbound.envs.as_gymnasium import AsGymnasium
from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.host.env import close
from tailbound.errors import InputError, did_you_mean, require_extra
from tailbound.user_file import defined_in, split_name

NOT_SAVED = "<not saved: "


@dataclass(frozen=True)
class Source:
    name: str
    make: Callable[[], Any]
    """Gives a new Gymnasium environment each time, also for a compiled one."""
    compiled: CompiledEnv | None = None
    horizon: int | None = None
    """The declared horizon, if any."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """The constructor's arguments, as JSON holds them."""
    preset: tasks.Preset | None = None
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
    """What `resolve` got, so that it can be asked again with one argument changed."""
    constructor: Any = None
    """The class, factory or Gymnasium spec that takes them."""

    def lent(self, env: Any) -> "Source":
        return replace(self, make=partial(Lent, env), only=True)


class Lent:
    """The user's own object, which is theirs to close."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def close(self) -> None:
        pass


def resolve(env: Any, kwargs: Mapping[str, Any] | None = None) -> Source:
    if not isinstance(kwargs, Mapping | None):
        raise InputError(f'env_kwargs must map names to values, as in {{"size": 8}}: {kwargs!r}.')
    arguments = dict(kwargs or {})
    if isinstance(env, str | Path):
        source = _from_name(str(env), arguments)
    else:
        source = _from_value(name_of(env), env, arguments)
    saved = json.loads(json.dumps(arguments, default=_type_name))
    return replace(source, kwargs=saved, given=env, arguments=arguments)


def name_of(env: Any) -> str:
    if isinstance(env, str | Path):
        return str(env)
    if is_object(env):
        return getattr(getattr(env, "spec", None), "id", type(_core(env)).__name__)
    return getattr(env, "__name__", type(env).__name__)


def is_object(env: Any) -> bool:
    """Whether this is an environment itself, and not a name, a class or a factory."""
    return not isinstance(env, str | Path | type) and (hasattr(env, "step") or not callable(env))


def _from_name(name: str, kwargs: dict[str, Any]) -> Source:
    if name in tasks.NAMES:
        task = tasks.load(name)
        source = _from_value(name, task.make, kwargs)
        return replace(source, preset=task, own=False, horizon=tasks.HORIZONS[name])
    if parts := split_name(name):
        return replace(_from_value(name, defined_in(*parts), kwargs), file=parts[0].resolve())
    if name.endswith(".py"):
        raise InputError(f"Say which class or function in the file to use, as in {name}:MyEnv.")
    if name in tasks.MUJOCO:
        require_extra("mujoco", "mujoco")
    return replace(_from_id(name, kwargs), preset=tasks.MUJOCO.get(name))


def _from_id(name: str, kwargs: dict[str, Any]) -> Source:
    module, _, env_id = name.rpartition(":")
    try:
        if module:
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
    # We apply the time limit ourselves: Gymnasium's wrappers refuse steps of six values.
    options = {**kwargs, "max_episode_steps": -1, "disable_env_checker": True}
    make = partial(gymnasium.make, spec, **options)  # a worker has not registered the id
    try:
        make().close()
    except (TypeError, ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise InputError(f"Cannot make {name}: {error}") from None
    shipped = str(spec.entry_point).startswith(("gymnasium.", "tailbound."))
    horizon, own = None if horizon == -1 else horizon, bool(module) or not shipped
    return Source(name, make, horizon=horizon, own=own, constructor=spec)


def _from_value(name: str, value: Any, kwargs: dict[str, Any]) -> Source:
    if is_object(value):
        if kwargs:
            raise InputError("env_kwargs go to a constructor. Give the class, not an object of it.")
        return _as_compiled(name, value) or _from_object(name, value)
    try:
        inspect.signature(value).bind(**kwargs)
    except TypeError as error:
        raise InputError(f"Cannot make {name}: {error}. Correct env_kwargs.") from None
    make = partial(value, **kwargs)
    first = make()
    if source := _as_compiled(name, first):
        return replace(source, constructor=value)
    horizon = _horizon_of(name, first)
    if _is_held_by(value, _core(first)):  # as in `lambda: env`, which makes nothing
        return _from_object(name, first)
    close(first)
    return Source(name, make, horizon=horizon, constructor=value)


def _is_held_by(factory: Any, core: Any) -> bool:
    if not inspect.isfunction(factory):
        return False
    held = inspect.getclosurevars(factory)
    values = [*held.nonlocals.values(), *held.globals.values(), *(factory.__defaults__ or ())]
    return any(_core(value) is core for value in values)


def _as_compiled(name: str, env: Any) -> Source | None:
    if isinstance(env, CompiledEnv) and not isinstance(env, gymnasium.Env):
        return Source(name, partial(AsGymnasium, env), env, env.horizon)
    return None


def _from_object(name: str, env: Any) -> Source:
    source = Source(name, lambda: env, horizon=_horizon_of(name, env))
    try:
        # A deep copy can share its random generator with the original.
        make = partial(pickle.loads, cloudpickle.dumps(env))
        close(make())
    except Exception:
        return source.lent(env)
    return replace(source, make=make, suspect=env if isinstance(_core(env), EzPickle) else None)


def _horizon_of(name: str, env: Any) -> int | None:
    """Of what must be a single environment."""
    needed = ("reset", "step", "observation_space", "action_space")
    if isinstance(env, gymnasium.vector.VectorEnv) or not all(hasattr(env, a) for a in needed):
        raise InputError(f"{name} is not a single environment. Give one with {', '.join(needed)}.")
    return getattr(getattr(env, "spec", None), "max_episode_steps", None)


def _core(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _type_name(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else f"{NOT_SAVED}{type(value).__name__}>"
