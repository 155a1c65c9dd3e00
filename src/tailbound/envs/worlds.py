"""A range of worlds: an environment that draws the level of some disturbances for each episode."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.as_gymnasium import AsGymnasium
from tailbound.envs.compiled import CompiledEnv, Step
from tailbound.envs.disturbing import MEANINGS, require_bodies, require_readings, usual_value
from tailbound.envs.factory import EnvFactory
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.ranges import ARGUMENT, MASS, NOISE, Range, as_arguments
from tailbound.envs.naming import compiled_form, factory_for
from tailbound.errors import InputError

EXAMPLE = 'randomise={"mass": (0.5, 1.5)}, or --randomise mass=0.5:1.5'
DRAWN = "drawn"
"""A replay shows an episode's levels as signals under this name."""


def as_ranges(given: Any) -> dict[str, list[Any]]:
    """In one spelling, as JSON holds it. Whether the names apply is seen later."""
    if not isinstance(given, Mapping):
        raise InputError(f"randomise gives a range for each name, as in {EXAMPLE}: not {given!r}.")
    ranges = {}
    for name, ends in given.items():
        ends = list(ends) if hasattr(ends, "__len__") else []
        numbers = all(isinstance(x, Real) and math.isfinite(x) for x in ends)
        if not (isinstance(name, str) and len(ends) == 2 and numbers and ends[0] <= ends[1]):
            raise InputError(
                f"The range of {name} must be a low and a high number, as in {EXAMPLE}: "
                f"not {given[name]!r}."
            )
        whole = all(isinstance(x, Integral) for x in ends)
        ranges[canonical(name)] = [*map(int if whole else float, ends)]
    if attacks := [name for name in ranges if name.startswith("attack") and name in MEANINGS]:
        raise InputError(f"{attacks[0]} needs a finished policy, so it is for stress. Try noise.")
    return dict(sorted(ranges.items()))


def canonical(name: str) -> str:
    bare = name.strip().removeprefix(ARGUMENT)
    return name.strip() if bare in MEANINGS else bare


def randomised(factory: EnvFactory, given: Mapping[str, Any] | None) -> EnvFactory:
    """Both ends of each range are tried, so that one that cannot be is found at once."""
    if not (ranges := tuple(_range(factory, *pair) for pair in as_ranges(given or {}).items())):
        return factory
    if not (compiled := factory.compiled):
        return replace(factory, ranges=ranges, suspect=None)
    env = Randomised(compiled, partial(factory.constructor or dict, **factory.arguments), ranges)
    try:
        jax.eval_shape(partial(_one_step, env), jax.random.key(0))
    except TypeError as error:  # JAX's errors about tracers are of this kind
        raise InputError(
            f"{factory.name} is compiled, so it gets a randomised argument as a JAX array, and "
            f"cannot use that: {str(error).splitlines()[0]} Use the argument only in jax.numpy."
        ) from None
    return replace(factory, ranges=ranges, compiled=env, make=partial(AsGymnasium, env))


def _one_step(env: CompiledEnv, key: PRNGKeyArray) -> Array:
    action = jax.tree.map(jnp.asarray, env.action_space.sample())
    return env.observe(env.step(env.reset(key), action, key).state)


def _range(factory: EnvFactory, name: str, ends: list[Any]) -> Range:
    whole = False
    if name == MASS:
        require_bodies(factory, ends)
    elif name == NOISE:
        require_readings(factory, _spaces(factory)[0].space, name, ends)
    else:
        usual = usual_value(factory, argument := name.removeprefix(ARGUMENT))
        if factory.only:
            raise InputError(
                f"There is only one {factory.name}, so it cannot be made anew with another "
                f"{argument} for each episode. Give a class that makes a single environment."
            )
        whole = isinstance(usual, Integral) and isinstance(ends[0], int)
        made = (factory_for(factory.given, {**factory.arguments, argument: end}) for end in ends)
        if any(_spaces(each) != _spaces(factory) for each in made):
            raise InputError(
                f"{argument} changes the spaces of {factory.name}, and a policy has only one of "
                "each. Randomise another argument."
            )
    low, high = ends if whole else map(float, ends)
    return Range(name, low, high, whole)


def _spaces(factory: EnvFactory) -> tuple[Any, Any]:
    with closing(HostEnv(factory.host_config)) as env:
        return env.observations, env.facts.action_space


class World(NamedTuple):
    levels: dict[str, Array]
    state: Any
    key: PRNGKeyArray
    """For the noise on this state's observation."""


class Randomised:
    """A compiled environment, whose constructor is traced with each episode's arguments."""

    def __init__(
        self, usual: CompiledEnv, construct: Callable[..., Any], ranges: tuple[Range, ...]
    ) -> None:
        self._usual, self._construct, self._ranges = usual, construct, ranges
        self.observation_space, self.action_space = usual.observation_space, usual.action_space
        self.horizon = usual.horizon
        if hasattr(usual, "action_masks"):
            self.action_masks = lambda world: self._env(world.levels).action_masks(world.state)

    def reset(self, key: PRNGKeyArray) -> World:
        keys, levels = jax.random.split(key, 3), {}
        shares = jax.random.uniform(keys[0], (len(self._ranges),))
        for share, (name, low, high, whole) in zip(shares, self._ranges, strict=True):
            offset = share * (high - low + whole)
            levels[name] = low + (offset.astype(jnp.int32) if whole else offset)
        return World(levels, self._env(levels).reset(keys[1]), keys[2])

    def observe(self, world: World) -> Array:
        seen = self._env(world.levels).observe(world.state)
        if NOISE not in world.levels:
            return seen
        return seen + world.levels[NOISE] * jax.random.normal(world.key, seen.shape)

    def step(self, world: World, action: Array, key: PRNGKeyArray) -> Step:
        state, reward, terminated, info = self._env(world.levels).step(world.state, action, key)
        following = World(world.levels, state, jax.random.fold_in(world.key, 0))
        return Step(following, reward, terminated, {DRAWN: world.levels, **info})

    def _env(self, levels: Mapping[str, Array]) -> Any:
        arguments = as_arguments(levels)
        return compiled_form(self._construct(**arguments)) if arguments else self._usual
