"""What can be disturbed in an environment, and the errors for what cannot."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Real
from typing import Any

from tailbound.envs.factory import EnvFactory
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.ranges import ARGUMENT
from tailbound.envs.noise import continuous_entries
from tailbound.errors import InputError, did_you_mean

MEANINGS = {
    "mass": "factor on every mass",
    "noise": "deviation of observation noise",
    "attack": "largest change to each observed number",
    "attack-l2": "length of the change to the observation",
}


def has_bodies(factory: EnvFactory) -> bool:
    """Whether its bodies keep a new mass. If `reset` undid it, any policy would look robust."""
    if factory.only:  # the user's only object is not ours to change
        return False
    with closing(HostEnv(factory.host_config._replace(ranges=()))) as host:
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


def require_bodies(factory: EnvFactory, levels: Sequence[float]) -> None:
    if not has_bodies(factory):
        raise InputError(
            f"mass scales the bodies of a MuJoCo model, and {factory.name} has none that we can "
            f"copy and that keep their mass through a reset. {_what_applies(factory)}"
        )
    if min(levels) <= 0:
        raise InputError(f"The levels of mass are factors, so {min(levels):g} must be above 0.")


def require_readings(factory: EnvFactory, space: Any, kind: str, levels: Sequence[float]) -> None:
    if not continuous_entries(space).any():
        raise InputError(
            f"{kind} moves continuous observations, and {factory.name} gives {space}. "
            f"{_what_applies(factory)}"
        )
    if levels and min(levels) < 0:
        raise InputError(f"The levels of {kind} are sizes, so {min(levels):g} must be 0 or more.")


def usual_value(factory: EnvFactory, name: str) -> float | None:
    arguments = numeric_arguments(factory)
    if name not in arguments:
        near = did_you_mean(name, [*MEANINGS, *arguments])
        raise InputError(
            f"{name!r} is not one of {', '.join(MEANINGS)}, nor an argument of {factory.name}."
            f"{near} {_what_applies(factory)}"
        )
    return arguments[name]


def _what_applies(factory: EnvFactory) -> str:
    names = [ARGUMENT * (name in MEANINGS) + name for name in numeric_arguments(factory)]
    if not names:
        return "It has no numeric argument to disturb."
    return f"You can disturb its arguments: {', '.join(names)}."
