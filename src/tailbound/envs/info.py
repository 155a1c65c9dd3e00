"""An environment that has been looked at and found usable."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from tailbound.envs.actions import Actions
from tailbound.envs.compiled import check_compiled, require_pure
from tailbound.envs.factory import EnvFactory, factory_for
from tailbound.envs.geometry import Geometry
from tailbound.envs.host.copies import Copies, Kind, compare_copies, sample_of
from tailbound.envs.host.env import HostConfig, HostEnv, only_once
from tailbound.envs.host.generators import draws_globally
from tailbound.envs.host.trial import random_steps, require_any_seed, same, trace, try_out
from tailbound.envs.host.wrappers import learning_wrapper_of
from tailbound.envs.observations import Observations
from tailbound.envs.tabular import Tabular
from tailbound.envs.tasks import Preset
from tailbound.errors import InputError, explained
from tailbound.risk.totals import Total, signals_of
from tailbound.sizes import LARGEST


@dataclass(frozen=True)
class EnvInfo:
    factory: EnvFactory
    host_config: HostConfig
    observations: Observations
    actions: Actions
    totals: tuple[Total, ...]
    """What every episode adds up, the return first."""
    horizon: int
    """Where episodes are cut if it `truncates`, and otherwise an estimate."""
    bounded: bool
    """False where episodes may come to last far longer than that estimate."""
    seconds_per_step: float = field(compare=False)
    """It is measured, so it must not decide which episodes are played, but only where."""
    geometry: Geometry | None = field(compare=False, default=None)
    learning_wrapper: str | None = field(compare=False, default=None)
    cheap_steps: bool = False
    """Whether a step costs less than learning from it does."""
    pure: bool = False
    """Whether an episode is known to follow from its seed and actions alone."""
    draw: Callable[[Any, Any], None] | None = field(compare=False, default=None)
    """It pictures a trajectory's states on Matplotlib axes."""

    @property
    def name(self) -> str:
        return self.factory.name

    @property
    def preset(self) -> Preset:
        return self.factory.preset

    @property
    def signals(self) -> tuple[str, ...]:
        return self.host_config.signals

    @property
    def truncates(self) -> bool:
        return self.host_config.horizon is not None

    @cached_property
    def copies(self) -> Copies:
        """They are compared on demand, since some simulators can be open only once at a time."""
        only = self.factory.only
        return Copies(Kind.ONLY) if only else compare_copies(self.host_config, self.actions)

    def slots_to_train(self, wanted: int) -> int:
        alone = wanted > 1 and not self.pure and not self.copies.kind.trains_side_by_side
        return 1 if alone else wanted

    def require_slots(self, slots: int) -> None:
        if self.slots_to_train(slots) < slots and self.copies.kind is not Kind.LOCKSTEP:
            raise InputError(
                f"{self.name} {self.copies.kind.value}, so num_envs can only be 1, not "
                f"{slots}. For more, give a class or a function that makes separate ones."
            )

    def configured(self, **changes: Any) -> "EnvInfo":
        return replace(self, host_config=self.host_config._replace(**changes))

    def host_env(self) -> HostEnv:
        return HostEnv(self.host_config)


def inspect_env(
    factory: EnvFactory,
    totals: Sequence[Total],
    horizon: int | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
    limited: Sequence[Total] = (),
) -> EnvInfo:
    """Raises `InputError` for a space, a signal or a horizon that cannot be used.

    `limited` are those of the totals that a constraint is on.
    """
    config = _host_config(factory, horizon)
    config = config._replace(signals=signals_of(totals), limited=tuple(limited))
    with closing(HostEnv(config)) as env:
        observations, actions = env.observations, Actions.of(env.env.action_space, action_bounds)
        found = observations, actions, tuple(totals)
        if compiled := factory.compiled:
            check_compiled(compiled, actions, config.signals, limited)
            if factory.own:
                twin: Any = factory_for(factory.given, factory.arguments).compiled
                require_pure(compiled, twin, actions)
            # A table's own picture is of its totals, which a report draws better.
            draw = None if isinstance(compiled, Tabular) else getattr(compiled, "draw", None)
            known = horizon or compiled.horizon, True, 0.0, _geometry(compiled)
            return EnvInfo(factory, config, *found, *known, cheap_steps=True, pure=True, draw=draw)
        core, wrapper = getattr(env.env, "unwrapped", env.env), learning_wrapper_of(env.env)
        if draws_globally(lambda: (require_any_seed(env), trace(random_steps(env, actions, 0)))):
            config = config._replace(draws_globally=True)
    if factory.suspect is not None and not _copy_is_true(factory, config, actions):
        factory = factory.borrowing(factory.suspect)
        config = config._replace(make=factory.make)
    with closing(HostEnv(config)) as env:
        with explained(only_once):  # the instance before this one took that seed
            env.reset(0)
        return EnvInfo(factory, config, *found, *try_out(env, actions), _geometry(core), wrapper)


def _geometry(env: Any) -> Geometry | None:
    return env if isinstance(env, Geometry) else None


def _host_config(factory: EnvFactory, horizon: int | None) -> HostConfig:
    declared = None if horizon else _declared_horizon(factory)
    config = factory.host_config._replace(
        horizon=horizon or declared, ends_itself=factory.ends_itself and not horizon
    )
    longer = horizon and factory.horizon and horizon > factory.horizon
    if longer and factory.ends_itself and isinstance(factory.constructor, EnvSpec):
        return config._replace(make=partial(factory.make, max_episode_steps=horizon))
    return config


def _declared_horizon(factory: EnvFactory) -> int | None:
    horizon = factory.horizon
    if horizon is not None and not 1 <= horizon <= LARGEST["horizon"]:
        raise InputError(
            f"{factory.name} declares episodes of {horizon:,} steps, and a horizon may be from 1 "
            f"to {LARGEST['horizon']:,}. Give one: horizon=N, or --horizon N."
        )
    return horizon


def _copy_is_true(factory: EnvFactory, config: HostConfig, actions: Actions) -> bool:
    with closing(HostEnv(config)) as env:
        copied = sample_of(env, actions)
    original = sample_of(HostEnv(config._replace(make=lambda: factory.suspect)), actions)
    difference = original.attributes.first_difference(copied.attributes)
    return same(original.trace, copied.trace) and not difference
