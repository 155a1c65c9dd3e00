"""Disturbances of the environment: the mass of its bodies, or an argument of its constructor."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import import_module
from numbers import Real
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from tailbound.envs.host.env import HostEnv, Recipe
from tailbound.envs.source import Source


def has_bodies(source: Source) -> bool:
    """That keep a new mass: if `reset` undid it, any policy would look robust."""
    if source.compiled or source.only:  # the user's only object is not ours to change
        return False
    with closing(HostEnv(Recipe(source.make, (), None))) as host:
        if not type(model := _model(host.env)).__module__.startswith("mujoco."):
            return False
        model.body_mass[:] *= 2
        doubled = model.body_mass.copy()
        host.reset(0)
        return bool((_model(host.env).body_mass == doubled).all())


def with_mass(source: Source, factor: float) -> Source:
    return replace(source, make=partial(_heavier, source.make, factor), suspect=None)


def _heavier(make: Callable[[], Any], factor: float) -> Any:
    """As if every body were that much denser. CPPO's code leaves the inertias as they were."""
    mujoco: Any = import_module("mujoco")
    model = _model(env := make())
    model.body_mass[:] *= factor
    model.body_inertia[:] *= factor
    mujoco.mj_setConst(model, mujoco.MjData(model))  # what the compiler derives from them
    return env


def _model(env: Any) -> Any:
    return getattr(getattr(env, "unwrapped", env), "model", None)


def numeric_arguments(source: Source) -> dict[str, float | None]:
    """Each with its present value. One whose default is None may be a number too.

    A name that only `**kwargs` would take is left out: were it ignored, any policy would look
    robust.
    """
    constructor, given = source.constructor, source.arguments
    if isinstance(constructor, EnvSpec):
        entry, given = constructor.entry_point, {**constructor.kwargs, **given}
        constructor = load_env_creator(entry) if isinstance(entry, str) else entry
    values: Mapping[str, Any] = {**_defaults(constructor), **given}
    return {
        name: value
        for name, value in values.items()
        if name != "render_mode"
        and (value is None or (isinstance(value, Real) and not isinstance(value, bool)))
    }  # pyright: ignore[reportReturnType]


def _defaults(constructor: Any) -> dict[str, Any]:
    parameters = inspect.signature(constructor).parameters if constructor else {}
    return {name: p.default for name, p in parameters.items() if p.default is not p.empty}
