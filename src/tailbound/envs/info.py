"""An environment that has been looked at and found usable."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from tailbound.envs.actions import Actions
from tailbound.envs.compiled import CompiledEnv, check_compiled, require_pure
from tailbound.envs.factory import EnvFactory
from tailbound.envs.geometry import Geometry
from tailbound.envs.host.copies import Copies, Kind, compare_copies, sample_of
from tailbound.envs.host.dialects import MASK, core_of
from tailbound.envs.host.env import HostConfig, HostEnv, only_once
from tailbound.envs.host.simulator import Facts
from tailbound.envs.host.trial import TRACE_STEPS, require_any_seed, same, trial_steps, try_out
from tailbound.envs.masks import mask_in, no_mask
from tailbound.envs.naming import factory_for
from tailbound.envs.observations import Observations
from tailbound.envs.tabular import Tabular
from tailbound.envs.tasks import Preset
from tailbound.envs.worlds import randomised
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
    ends_early: bool = False
    """Whether a trial episode ended before its time limit."""
    geometry: Geometry | None = field(compare=False, default=None)
    facts: Facts = field(compare=False, default=Facts(None, None))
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
        if self.factory.slots:
            return Copies(Kind.BATCHED)
        only = self.factory.only
        return Copies(Kind.ONLY) if only else compare_copies(self.host_config, self.actions)

    def slots_to_train(self, wanted: int) -> int:
        alone = wanted > 1 and not self.pure and not self.copies.kind.trains_side_by_side
        return self.factory.slots or (1 if alone else wanted)

    def require_slots(self, slots: int) -> None:
        if (given := self.factory.slots) and slots != given:
            raise InputError(f"{self.name} is a batch of {given}, not {slots}. Leave out num_envs.")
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
    masks: bool = True,
    controller: Any = None,
) -> EnvInfo:
    """Raises `InputError` for a space, a signal or a horizon that cannot be used.

    `limited` are those of the totals that a constraint is on. Without `masks`, any action mask is
    ignored. With a `controller`, only its actions are taken.
    """
    config = _host_config(factory, horizon)._replace(controller=controller)
    config = config._replace(signals=signals_of(totals), limited=tuple(limited))
    with closing(HostEnv(config)) as env:
        actions = Actions.of(env.facts.action_space, action_bounds)
        maskable = masks and bool(actions.counts)
        if compiled := factory.compiled:
            masked = check_compiled(compiled, actions, config.signals, limited, maskable)
            config = config._replace(masked=actions if masked else None)
        else:
            config = _after_a_look(env, config, actions, maskable)
    observations = env.observations.with_mask(config.masked)
    found = observations, actions, tuple(totals)
    if compiled:
        info = EnvInfo(factory, config, *found, horizon or compiled.horizon, True, 0.0)
        return replace(_as_compiled(info, compiled), facts=env.facts)
    if factory.suspect is not None and not _copy_is_true(factory, config, actions):
        factory = factory.borrowing(factory.suspect)
        config = config._replace(make=factory.make)
    with closing(HostEnv(config)) as env:
        with explained(only_once):  # the instance before this one took that seed
            env.reset(0)
        geometry = _geometry(core_of(getattr(env.simulator, "env", None)))
        return EnvInfo(factory, config, *found, *try_out(env, actions), geometry, env.facts)


def _after_a_look(env: HostEnv, config: HostConfig, actions: Actions, maskable: bool) -> HostConfig:
    """With whether it has a mask, and whether it draws from the global generators."""
    env.simulator.watch_globals()
    first = require_any_seed(env)
    if maskable and mask_in(first, env.info) is not None:
        env.use_mask(actions)
        config = config._replace(masked=actions)
    for step in islice(trial_steps(env, actions, 0), TRACE_STEPS):
        if maskable and not config.masked and MASK in step.outcome.info:
            raise no_mask()
    return config._replace(draws_globally=env.simulator.drew_globally())


def _as_compiled(info: EnvInfo, compiled: CompiledEnv) -> EnvInfo:
    if (factory := info.factory).own:
        again = factory_for(factory.given, factory.arguments)
        twin: Any = randomised(again, factory.randomise).compiled
        require_pure(compiled, twin, info.actions)
    # A table's own picture is of its totals, which a report draws better.
    draw = None if isinstance(compiled, Tabular) else getattr(compiled, "draw", None)
    return replace(info, geometry=_geometry(compiled), cheap_steps=True, pure=True, draw=draw)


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
