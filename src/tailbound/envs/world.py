"""An environment that has been looked at and found usable."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from tailbound.envs.actions import Actions
from tailbound.envs.compiled import check_compiled, require_pure
from tailbound.envs.geometry import Geometry
from tailbound.envs.host.copies import Copies, Kind, compare_copies, sample_of
from tailbound.envs.host.env import HostEnv, Recipe, only_once
from tailbound.envs.host.generators import draws_globally
from tailbound.envs.host.trial import Trial, random_steps, require_any_seed, same, trace, try_out
from tailbound.envs.host.wrappers import learning_wrapper_of
from tailbound.envs.observations import Observations
from tailbound.envs.source import Source, resolve
from tailbound.errors import InputError, SimulatorError
from tailbound.limits import LARGEST
from tailbound.risk.totals import Total, signals_of


@dataclass(frozen=True)
class World:
    source: Source
    recipe: Recipe
    observations: Observations
    actions: Actions
    totals: tuple[Total, ...]
    """What every episode adds up, the return first."""
    horizon: int
    """Where episodes are cut if the world `truncates`, and otherwise an estimate."""
    bounded: bool
    """False where episodes may come to last far longer than that estimate."""
    seconds_per_step: float = field(compare=False)
    """Measured, so it must not decide which episodes are played, but only where."""
    geometry: Geometry | None = field(compare=False, default=None)
    learning_wrapper: str | None = field(compare=False, default=None)

    @property
    def signals(self) -> tuple[str, ...]:
        return self.recipe.signals

    @property
    def truncates(self) -> bool:
        return self.recipe.horizon is not None

    @cached_property
    def copies(self) -> Copies:
        """Found only when asked for, since some simulators can be open only once at a time."""
        return Copies(Kind.ONLY) if self.source.only else compare_copies(self.recipe, self.actions)

    def slots_to_train(self, wanted: int) -> int:
        alone = wanted > 1 and not self.source.compiled and not self.copies.kind.trains_side_by_side
        return 1 if alone else wanted

    def require_slots(self, slots: int) -> None:
        if self.slots_to_train(slots) < slots and self.copies.kind is not Kind.LOCKSTEP:
            raise InputError(
                f"{self.source.name} {self.copies.kind.value}, so num_envs can only be 1, not "
                f"{slots}. For more, give a class or a function that makes separate ones."
            )

    def host_env(self) -> HostEnv:
        return HostEnv(self.recipe)


def examine(
    source: Source,
    totals: Sequence[Total],
    horizon: int | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
    limited: Sequence[Total] = (),
) -> World:
    """Raises `InputError` for a space, a signal or a horizon that cannot be used.

    `limited` are those of the totals that a constraint is on.
    """
    recipe = _recipe(source, horizon)._replace(signals=signals_of(totals), limited=tuple(limited))
    with closing(HostEnv(recipe)) as env:
        observations, actions = env.observations, Actions.of(env.env.action_space, action_bounds)
        core = source.compiled or getattr(env.env, "unwrapped", env.env)
        wrapper = learning_wrapper_of(env.env)
        if source.compiled:
            check_compiled(source.compiled, actions, recipe.signals, limited)
            if source.own:
                twin: Any = resolve(source.given, source.arguments).compiled
                require_pure(source.compiled, twin, actions)
        elif draws_globally(lambda: (require_any_seed(env), trace(random_steps(env, actions, 0)))):
            recipe = recipe._replace(draws_globally=True)
    if source.compiled:
        trial = Trial(horizon or source.compiled.horizon, True, 0.0)
    else:
        if source.suspect is not None and not _copy_is_true(source, recipe, actions):
            source = source.lent(source.suspect)
            recipe = recipe._replace(make=source.make)
        trial = _tried(recipe, actions)
    geometry = core if isinstance(core, Geometry) else None
    return World(source, recipe, observations, actions, tuple(totals), *trial, geometry, wrapper)


def _recipe(source: Source, horizon: int | None) -> Recipe:
    declared = None if horizon else _declared_horizon(source)
    recipe = source.recipe._replace(
        horizon=horizon or declared, ends_itself=source.ends_itself and not horizon
    )
    longer = horizon and source.horizon and horizon > source.horizon
    if longer and source.ends_itself and isinstance(source.constructor, EnvSpec):
        return recipe._replace(make=partial(source.make, max_episode_steps=horizon))
    return recipe


def _tried(recipe: Recipe, actions: Actions) -> Trial:
    with closing(HostEnv(recipe)) as env:
        try:
            env.reset(0)
        except (InputError, SimulatorError):
            raise
        except Exception as error:  # the instance before this one took that seed
            raise only_once(error) from error
        return try_out(env, actions)


def _declared_horizon(source: Source) -> int | None:
    horizon = source.horizon
    if horizon is not None and not 1 <= horizon <= LARGEST["horizon"]:
        raise InputError(
            f"{source.name} declares episodes of {horizon:,} steps, and a horizon may be from 1 to "
            f"{LARGEST['horizon']:,}. Give one: horizon=N, or --horizon N."
        )
    return horizon


def _copy_is_true(source: Source, recipe: Recipe, actions: Actions) -> bool:
    with closing(HostEnv(recipe)) as env:
        copied = sample_of(env, actions)
    original = sample_of(HostEnv(recipe._replace(make=lambda: source.suspect)), actions)
    return same(original.trace, copied.trace) and not original.insides.first_difference(
        copied.insides
    )
