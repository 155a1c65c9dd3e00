"""In the other Python: from an environment's name to something that makes it."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from tailbound.envs.host.dialects import Borrowed, close, core_of, is_a, time_limit_of
from tailbound.errors import InputError, did_you_mean
from tailbound.guard import Guard
from tailbound.user_file import MOVED_TO, defined_in, importing, module_name, split_name


class Found(NamedTuple):
    """What `EnvFactory` has of these names, and the constructor's parameters."""

    horizon: int | None
    core: str
    ends_itself: bool
    folder: str | None
    only: bool
    parameters: dict[str, Any]
    """Each name with its default. `**` stands for any other."""


def look_up(name: str, kwargs: dict[str, Any]) -> Found:
    value, folder = _named(name)
    try:
        with Guard(folder):
            env = make(name, kwargs)
            close(env)
    except (TypeError, ImportError) as error:
        raise InputError(f"Cannot make {name} in {sys.executable}: {error}") from None
    if is_a(env, "VectorEnv") or not all(hasattr(env, a) for a in ("step", "action_space")):
        raise InputError(
            f"{name} is not a single environment, as one in another Python must be. Name one with "
            "reset, step, observation_space and action_space."
        )
    registered, only = hasattr(value, "entry_point"), isinstance(env, Borrowed)
    spec = value if registered else getattr(env, "spec", None)
    horizon = getattr(spec, "max_episode_steps", None)
    parameters = {} if only else _parameters(_load(value.entry_point) if registered else value)
    if registered:
        parameters.update(_arguments(value), max_episode_steps=horizon)
        horizon = kwargs.get("max_episode_steps") or horizon
    core, limited = type(core_of(env)).__name__, time_limit_of(env) is not None
    return Found(None if horizon == -1 else horizon, core, limited, folder, only, parameters)


def make(name: str, kwargs: dict[str, Any], /, **changes: Any) -> Any:
    value, kwargs = _named(name)[0], {**kwargs, **changes}
    if hasattr(value, "entry_point"):
        return _from_spec(value, kwargs)
    if isinstance(value, type) or not hasattr(value, "step"):
        return value(**kwargs)
    if kwargs:
        raise InputError("env_kwargs go to a constructor. Give the class, not an object of it.")
    return Borrowed(value)


def _from_spec(spec: Any, kwargs: dict[str, Any]) -> Any:
    """The library's own `make` adds a checker and a time limit, which refuse other dialects."""
    if getattr(spec, "additional_wrappers", ()):
        return importlib.import_module("gymnasium").make(spec, **kwargs)
    given = {name: value for name, value in kwargs.items() if name != "max_episode_steps"}
    env = _load(spec.entry_point)(**{**_arguments(spec), **given})
    core_of(env).spec = spec
    return env


@lru_cache(None)
def _named(name: str) -> tuple[Any, str | None]:
    """A registration, or what a file defines; and the folder that importing it led to."""
    module, _, env_id = name.rpartition(":")
    try:
        if parts := split_name(name):
            return defined_in(*parts), MOVED_TO.get(module_name(parts[0]))
        if module:
            with importing(module, module):
                importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"Cannot import {module!r} in {sys.executable}: {error}. Install it there."
        ) from None
    known: list[str] = []
    for library in filter(find_spec, ("gymnasium", "gym")):
        registry = importlib.import_module(library).envs.registry
        specs = registry if isinstance(registry, dict) else registry.env_specs
        if env_id in specs:
            return specs[env_id], MOVED_TO.get(module)
        known.extend(specs)
    raise InputError(
        f"{sys.executable} knows no environment {name!r}.{did_you_mean(env_id, known)} Give an id "
        "of its Gym or Gymnasium, module:EnvId, or path/to/file.py:name."
    )


def _arguments(spec: Any) -> dict[str, Any]:
    return spec.kwargs if hasattr(spec, "kwargs") else spec._kwargs  # its name before Gym 0.22


def _load(entry: Any) -> Callable[..., Any]:
    if not isinstance(entry, str):
        return entry
    module, _, name = entry.partition(":")
    return getattr(importlib.import_module(module), name)


def _parameters(constructor: Callable[..., Any]) -> dict[str, Any]:
    found = inspect.signature(constructor).parameters.values()
    return {
        "**" if p.kind is p.VAR_KEYWORD else p.name: None if p.default is p.empty else p.default
        for p in found
        if p.kind is not p.VAR_POSITIONAL
    }


def maker(name: str, kwargs: dict[str, Any]) -> Callable[[], Any]:
    """It can be sent to the other Python, and is only ever called there."""
    return partial(make, name, kwargs)
