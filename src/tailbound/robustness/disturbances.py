"""From the name of a disturbance to a policy and an environment at each of its levels."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, get_args

import jax.numpy as jnp
import numpy as np

from tailbound.envs.disturbing import (
    MEANINGS,
    require_bodies,
    require_readings,
    usual_value,
    with_mass,
)
from tailbound.envs.factory import EnvFactory
from tailbound.envs.host.ranges import ARGUMENT
from tailbound.envs.info import EnvInfo
from tailbound.envs.naming import factory_for
from tailbound.envs.noise import continuous_entries
from tailbound.envs.worlds import randomised
from tailbound.errors import InputError
from tailbound.judge.tasks import inspect_like
from tailbound.policy.policy import Policy
from tailbound.robustness.senses import Kind, NoisyAgent, PerturbedPolicy
from tailbound.sizes import LEVELS, require_at_most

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
        require_bodies(factory, levels or FACTORS)
        factories = {level: with_mass(factory, level) for level in levels or FACTORS}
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
    require_readings(env_info.factory, space, kind, levels or ())
    mask = continuous_entries(space)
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


def _with_argument(
    factory: EnvFactory, name: str, levels: Sequence[float] | None
) -> dict[float, EnvFactory]:
    usual = usual_value(factory, name)
    if not (levels or (usual and math.isfinite(usual))):
        raise InputError(f"{name} is {usual}, which gives no scale. Give --levels, or levels=.")
    scaled = [float(f"{factor * (usual or 0):.6g}") for factor in FACTORS]
    whole = not isinstance(usual, float)
    values = levels or (list(map(round, scaled)) if whole else scaled)
    values = [int(value) if whole and float(value).is_integer() else value for value in values]
    made = {float(v): factory_for(factory.given, {**factory.arguments, name: v}) for v in values}
    return {level: randomised(each, factory.randomise) for level, each in made.items()}
