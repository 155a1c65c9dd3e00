"""From the name of a disturbance to a policy and an environment at each of its levels."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, get_args

import jax.numpy as jnp
import numpy as np

from tailbound.envs.factory import EnvFactory
from tailbound.envs.info import EnvInfo
from tailbound.envs.naming import factory_for
from tailbound.errors import InputError, did_you_mean
from tailbound.judge.tasks import inspect_like
from tailbound.policy.policy import Policy
from tailbound.robustness import physics
from tailbound.robustness.senses import Kind, NoisyAgent, PerturbedPolicy, continuous_entries
from tailbound.sizes import LEVELS, require_at_most

MEANINGS = {
    "mass": "factor on every mass",
    "noise": "deviation of observation noise",
    "attack": "largest change to each observed number",
    "attack-l2": "length of the change to the observation",
}
ARGUMENT = "env."
"""Before a constructor's argument that has one of those names."""
FACTORS = (0.5, 0.75, 1.0, 1.25, 1.5)
SIZES = (0.0, 0.05, 0.1, 0.2, 0.4)


class Case(NamedTuple):
    level: float
    agent: Any
    env_info: EnvInfo
    disturbed: bool
    """Whether it is changed in a way that the environment's name and arguments do not show."""


def meaning_of(perturb: str) -> str:
    return MEANINGS.get(perturb, perturb.removeprefix(ARGUMENT))


def checked(levels: Any) -> list[float] | None:
    if levels is None:
        return None
    listed = [levels] if isinstance(levels, Real | str) else list(levels)
    if not listed or not all(isinstance(x, Real) and math.isfinite(x) for x in listed):
        raise InputError(f"levels must be some finite numbers, such as 0 0.1 0.2, not {levels!r}.")
    require_at_most(LEVELS, len(listed), "levels", "Give fewer.")
    return sorted(set(map(float, listed)))  # pyright: ignore[reportArgumentType]


def cases(
    agent: Any, env_info: EnvInfo, perturb: str, levels: Sequence[float] | None
) -> list[Case]:
    """All are made before any is played, so that a bad level is found at once."""
    if perturb in get_args(Kind):
        return _of_senses(agent, env_info, perturb, levels)  # pyright: ignore[reportArgumentType]
    factory = env_info.factory
    if perturb == "mass":
        _require_bodies(factory, levels or FACTORS)
        factories = {level: physics.with_mass(factory, level) for level in levels or FACTORS}
    else:
        factories = _with_argument(factory, perturb.removeprefix(ARGUMENT), levels)
    config, found = env_info.host_config, []
    cut = config.horizon if config.horizon != factory.horizon else None
    for level, changed in factories.items():
        other = inspect_like(env_info, changed, env_info.totals, cut, controller=config.controller)
        disturbed = perturb == "mass" and level != 1
        found.append(Case(level, agent, other.configured(limited=config.limited), disturbed))
    return found


def _of_senses(
    agent: Any, env_info: EnvInfo, kind: Kind, levels: Sequence[float] | None
) -> list[Case]:
    space = env_info.facts.observation_space
    if not (mask := continuous_entries(space)).any():
        raise InputError(
            f"{kind} moves continuous observations, and {env_info.name} gives {space}. "
            f"{_what_applies(env_info.factory)}"
        )
    if levels and min(levels) < 0:
        raise InputError(f"The levels of {kind} are sizes, so {min(levels):g} must be 0 or more.")
    if isinstance(agent, Policy):
        levels = levels or _usual_sizes(agent, mask)
        moved = jnp.pad(mask, (0, agent.observations.mask))  # legal actions are never disturbed
        agents = (PerturbedPolicy(agent, kind, jnp.float32(x), moved) for x in levels)
    elif kind == "noise":
        levels = levels or SIZES
        agents = (NoisyAgent(agent, space, level) for level in levels)
    else:
        raise InputError(f"{kind} needs the policy's gradients. Give the run that trained it.")
    return [Case(x, each, env_info, x > 0) for x, each in zip(levels, agents, strict=True)]


def _usual_sizes(policy: Policy, mask: np.ndarray) -> list[float]:
    """In the power of ten nearest the typical spread, so that like policies get the same ones."""
    spreads = mask * np.asarray(policy.normaliser.deviation)[: len(mask)]
    power = round(math.log10(np.median(spreads[spreads > 0]))) if spreads.any() else 0
    return [float(f"{size}e{power}") for size in SIZES]


def _require_bodies(factory: EnvFactory, levels: Sequence[float]) -> None:
    if not physics.has_bodies(factory):
        raise InputError(
            f"mass scales the bodies of a MuJoCo model, and {factory.name} has none that we can "
            f"copy and that keep their mass through a reset. {_what_applies(factory)}"
        )
    if min(levels) <= 0:
        raise InputError(f"The levels of mass are factors, so {min(levels):g} must be above 0.")


def _with_argument(
    factory: EnvFactory, name: str, levels: Sequence[float] | None
) -> dict[float, EnvFactory]:
    arguments = physics.numeric_arguments(factory)
    if name not in arguments:
        near = did_you_mean(name, [*MEANINGS, *arguments])
        raise InputError(
            f"{name!r} is not one of {', '.join(MEANINGS)}, nor an argument of {factory.name}."
            f"{near} {_what_applies(factory)}"
        )
    usual = arguments[name]
    if not (levels or (usual and math.isfinite(usual))):
        raise InputError(f"{name} is {usual}, which gives no scale. Give --levels, or levels=.")
    scaled = [float(f"{factor * (usual or 0):.6g}") for factor in FACTORS]
    whole = not isinstance(usual, float)
    values = levels or (list(map(round, scaled)) if whole else scaled)
    values = [int(value) if whole and float(value).is_integer() else value for value in values]
    return {float(v): factory_for(factory.given, {**factory.arguments, name: v}) for v in values}


def _what_applies(factory: EnvFactory) -> str:
    names = [ARGUMENT * (name in MEANINGS) + name for name in physics.numeric_arguments(factory)]
    if not names:
        return "It has no numeric argument to disturb."
    return f"You can disturb its arguments: {', '.join(names)}."
