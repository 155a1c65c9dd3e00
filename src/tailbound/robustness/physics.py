"""Disturbances of the environment: the mass of its bodies, or an argument of its constructor."""

from contextlib import closing
from dataclasses import replace
from numbers import Real

from tailbound.envs.factory import EnvFactory
from tailbound.envs.host.env import HostEnv


def has_bodies(factory: EnvFactory) -> bool:
    """Whether its bodies keep a new mass. If `reset` undid it, any policy would look robust."""
    if factory.only:  # the user's only object is not ours to change
        return False
    with closing(HostEnv(factory.host_config)) as host:
        return host.simulator.keeps_mass()


def with_mass(factory: EnvFactory, factor: float) -> EnvFactory:
    return replace(factory, mass=factor, suspect=None)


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
