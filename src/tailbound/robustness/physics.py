"""Disturbances of the environment: the mass of its bodies, or an argument of its constructor."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import import_module
from numbers import Real
from typing import Any

from tailbound.envs.factory import EnvFactory
from tailbound.envs.host.env import HostEnv


def has_bodies(factory: EnvFactory) -> bool:
    """Whether its bodies keep a new mass. If `reset` undid it, any policy would look robust."""
    if factory.only:  # the user's only object is not ours to change
        return False
    with closing(HostEnv(factory.host_config)) as host:
        if not type(model := _model(host.env)).__module__.startswith("mujoco."):
            return False
        model.body_mass[:] *= 2
        doubled = model.body_mass.copy()
        host.reset(0)
        return bool((_model(host.env).body_mass == doubled).all())


def with_mass(factory: EnvFactory, factor: float) -> EnvFactory:
    return replace(factory, make=partial(_heavier, factory.make, factor), suspect=None)


def _heavier(make: Callable[..., Any], factor: float, **options: Any) -> Any:
    """As if every body were that much denser. CPPO's code leaves the inertias as they were."""
    mujoco: Any = import_module("mujoco")
    model = _model(env := make(**options))
    model.body_mass[:] *= factor
    model.body_inertia[:] *= factor
    mujoco.mj_setConst(model, mujoco.MjData(model))  # what the compiler derives from them
    return env


def _model(env: Any) -> Any:
    return getattr(getattr(env, "unwrapped", env), "model", None)


def numeric_arguments(factory: EnvFactory) -> dict[str, float | None]:
    """Each with its present value. One whose default is None may be a number too.

    A name that only `**kwargs` would take is left out: were it ignored, any policy would look
    robust.
    """
    values = factory.defaults | dict(factory.arguments)
    return {
        name: value
        for name, value in values.items()
        if name != "render_mode"
        and (value is None or (isinstance(value, Real) and not isinstance(value, bool)))
    }  # pyright: ignore[reportReturnType]
