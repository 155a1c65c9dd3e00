"""An environment that has been looked at and found usable."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from numpy.typing import ArrayLike

from tailbound.envs.actions import Actions
from tailbound.envs.compiled import check_compiled
from tailbound.envs.host import HostEnv
from tailbound.envs.observations import Observations
from tailbound.envs.probe import probe
from tailbound.envs.source import Source
from tailbound.risk.totals import Total, signals_of


@dataclass(frozen=True)
class World:
    source: Source
    observations: Observations
    actions: Actions
    totals: tuple[Total, ...]
    """What every episode adds up, the return first."""
    horizon: int
    truncates: bool
    """False where the horizon is only an estimate."""

    @property
    def signals(self) -> tuple[str, ...]:
        return signals_of(self.totals)

    def host_env(self) -> HostEnv:
        return HostEnv(self.source.make(), self.signals, self.horizon if self.truncates else None)


def examine(
    source: Source,
    totals: Sequence[Total],
    horizon: int | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
) -> World:
    """Raises `InputError` for a space, a signal or a horizon that cannot be used."""
    horizon, signals = horizon or source.horizon, signals_of(totals)
    with closing(HostEnv(source.make(), signals, horizon)) as env:
        actions = Actions.of(env.env.action_space, action_bounds)
        if source.compiled:
            check_compiled(source.compiled, actions, signals)
            length = horizon or source.compiled.horizon
        else:
            length = probe(env, actions, seed=0)
    return World(source, env.observations, actions, tuple(totals), length, bool(horizon))
