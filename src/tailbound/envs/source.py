"""From any way of naming an environment to something that can make it."""

import importlib.util
import inspect
import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium

from tailbound.envs import tasks
from tailbound.envs.as_gymnasium import AsGymnasium
from tailbound.envs.compiled import CompiledEnv
from tailbound.errors import InputError, did_you_mean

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
    task: tasks.Task | None = None
    own: bool = True
    """A user's own environment can change between runs under one name, and is never made
    from a name that a file gives."""


def resolve(env: Any, kwargs: Mapping[str, Any] | None = None) -> Source:
    if not isinstance(kwargs, Mapping | None):
        raise InputError(f'env_kwargs must map names to values, as in {{"size": 8}}: {kwargs!r}.')
    arguments = dict(kwargs or {})
    if isinstance(env, str | Path):
        source = _from_name(str(env), arguments)
    else:
        source = _from_value(name_of(env), env, arguments)
    return replace(source, kwargs=json.loads(json.dumps(arguments, default=_type_name)))


def name_of(env: Any) -> str:
    if isinstance(env, str | Path):
        return str(env)
    if is_object(env):
        return getattr(
            getattr(env, "spec", None), "id", type(getattr(env, "unwrapped", env)).__name__
        )
    return getattr(env, "__name__", type(env).__name__)


def is_object(env: Any) -> bool:
    """Whether this is an environment itself, and not a name, a class or a factory."""
    return not isinstance(env, str | Path | type) and (hasattr(env, "step") or not callable(env))


def _from_name(name: str, kwargs: dict[str, Any]) -> Source:
    if name in tasks.NAMES:
        task = tasks.load(name)
        return replace(_from_value(name, task.make, kwargs), task=task, own=False)
    file, _, attribute = name.rpartition(":")
    if file.endswith(".py"):
        return _from_value(name, _from_file(Path(file), attribute), kwargs)
    if name.endswith(".py"):
        raise InputError(f"Say which class or function in the file to use, as in {name}:MyEnv.")
    return _from_id(name, kwargs)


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
    horizon = kwargs.get("max_episode_steps", spec.max_episode_steps)
    # We apply the time limit ourselves: Gymnasium's wrappers refuse steps of six values.
    options = {**kwargs, "max_episode_steps": -1, "disable_env_checker": True}
    make = partial(gymnasium.make, env_id, **options)
    try:
        make().close()
    except (TypeError, gymnasium.error.DependencyNotInstalled) as error:
        raise InputError(f"Cannot make {name}: {error}") from None
    shipped = str(spec.entry_point).startswith(("gymnasium.", "tailbound."))
    return Source(name, make, horizon=horizon, own=bool(module) or not shipped)


def _from_file(path: Path, attribute: str) -> Any:
    spec = importlib.util.spec_from_file_location(f"tailbound_env_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no file {path}. Give its path from the current folder.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # so that it can import its neighbours, as a script can
    spec.loader.exec_module(module)
    if not hasattr(module, attribute):
        names = ", ".join(name for name in vars(module) if not name.startswith("_"))
        raise InputError(f"{path} defines no {attribute!r}. Name one of: {names}.")
    return getattr(module, attribute)


def _from_value(name: str, value: Any, kwargs: dict[str, Any]) -> Source:
    if not is_object(value):
        try:
            inspect.signature(value).bind(**kwargs)
        except TypeError as error:
            raise InputError(f"Cannot make {name}: {error}. Correct env_kwargs.") from None
        make = partial(value, **kwargs)
        env = make()
    elif kwargs:
        raise InputError("env_kwargs go to a constructor. Give the class, not an object of it.")
    else:
        env, make = value, partial(_copy, value)

    if isinstance(env, CompiledEnv) and not isinstance(env, gymnasium.Env):
        return Source(name, partial(AsGymnasium, env), env, env.horizon)
    needed = ("reset", "step", "observation_space", "action_space")
    if isinstance(env, gymnasium.vector.VectorEnv) or not all(hasattr(env, a) for a in needed):
        raise InputError(f"{name} is not a single environment. Give one with {', '.join(needed)}.")
    spec = getattr(env, "spec", None)
    if env is not value:
        env.close()
    return Source(name, make, horizon=getattr(spec, "max_episode_steps", None))


def _copy(env: Any) -> Any:
    try:
        return cloudpickle.loads(cloudpickle.dumps(env))  # a deep copy can share its generator
    except Exception as error:
        raise InputError(
            f"The environment object cannot be copied ({error}). "
            "Give its class, or a function that makes one."
        ) from None


def _type_name(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else f"{NOT_SAVED}{type(value).__name__}>"
