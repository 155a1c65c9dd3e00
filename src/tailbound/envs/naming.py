"""From any way of naming an environment to something that can make it."""

import importlib
import inspect
import json
import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import cloudpickle
import gymnasium
from gymnasium.utils import EzPickle

from tailbound.envs import libraries, tasks
from tailbound.envs.adapters import adapted
from tailbound.envs.as_gymnasium import AsGymnasium
from tailbound.envs.batches.slots import BatchedVecEnv, Lead
from tailbound.envs.batches.vector import Vector
from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.factory import EnvFactory, as_saved
from tailbound.envs.foreign.interpreter import Elsewhere, Interpreter
from tailbound.envs.foreign.names import Found, maker
from tailbound.envs.host import mujoco_warnings
from tailbound.envs.host.dialects import close, core_of, is_a, time_limit_of
from tailbound.envs.host.watchdog import WATCHDOG
from tailbound.envs.host.wrappers import make_registered
from tailbound.envs.wide import as_precise_as_asked
from tailbound.errors import InputError, did_you_mean, require_extra
from tailbound.guard import Guard
from tailbound.hardware.precision import users_precision
from tailbound.pipes import as_bytes
from tailbound.user_file import MOVED_TO, defined_in, importing, module_name, split_name


@users_precision()
def factory_for(env: Any, kwargs: Mapping[str, Any] | None = None) -> EnvFactory:
    mujoco_warnings.watch()
    if not isinstance(kwargs, Mapping | None):
        raise InputError(f'env_kwargs must map names to values, as in {{"size": 8}}: {kwargs!r}.')
    arguments = dict(kwargs or {})
    if isinstance(env, Elsewhere):
        env = env._replace(running=env.running or Interpreter(env.python))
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
    interpreter = cast(Interpreter, env.running)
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
    if not (compiled := compiled_form(env)):
        return None
    core = _core_name(_adapted(env))
    return EnvFactory(name, partial(AsGymnasium, compiled), compiled, compiled.horizon, core=core)


def compiled_form(env: Any) -> CompiledEnv | None:
    env = _adapted(env)
    is_compiled = isinstance(env, CompiledEnv) and not isinstance(env, gymnasium.Env)
    return as_precise_as_asked(env) if is_compiled else None


def _adapted(env: Any) -> Any:
    return env if hasattr(env, "observe") or is_a(env, "Env") else adapted(env)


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
