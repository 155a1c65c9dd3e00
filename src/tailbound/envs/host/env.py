"""One Gymnasium environment, stepped on the host, with what it returns checked and copied."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.host import mujoco_warnings
from tailbound.envs.host.generators import OwnGenerators
from tailbound.envs.host.watchdog import WATCHDOG
from tailbound.envs.observations import Observations
from tailbound.envs.signals import read_signals, two_returns
from tailbound.errors import InputError, explained
from tailbound.guard import Guard
from tailbound.hardware.precision import in_users_precision
from tailbound.risk.totals import Total
from tailbound.sizes import LARGEST

ENDLESS = 100_000


class HostConfig(NamedTuple):
    """All that any process needs to open one more copy of an environment."""

    make: Callable[[], Any]
    signals: tuple[str, ...] = ()
    horizon: int | None = None
    """Where to cut episodes, if anywhere."""
    draws_globally: bool = False
    limited: tuple[Total, ...] = ()
    """The totals of the constraints, which every episode must give a meaning to."""
    ends_itself: bool = False
    """The horizon is that of its own `TimeLimit`, so we do not cut. A wrapper around that limit
    may count steps otherwise, or act on it."""
    folder: str | None = None
    """The working folder that its file moved to when it was imported."""


class HostStep(NamedTuple):
    observation: Any
    reward: Any
    info: Mapping[str, Any]
    signals: list[float]
    ended: bool
    terminated: bool


class HostEnv:
    """Steps of five or six values, cut at the horizon if there is one."""

    steps_of_all: ClassVar[int] = 0
    """The steps of every instance in this process."""

    def __init__(self, config: HostConfig) -> None:
        self.signals, self.horizon, self.steps = config.signals, config.horizon, 0
        self._cut = None if config.ends_itself else config.horizon
        self._endless = ENDLESS if config.horizon is None else LARGEST["horizon"]
        self._levels = [total for total in config.limited if total.needs_a_reading]
        self._on_return = {total.kind for total in config.limited if total.signal == "return"}
        self._unread, self._earned = self._levels, 0.0
        self._call = in_users_precision(partial(_guarded, Guard(config.folder)))
        mujoco_warnings.watch()
        with explained(only_once):  # it was made once already, when its name was resolved
            self.env = self._call(config.make)
        self._generators = OwnGenerators() if config.draws_globally else None
        if self._generators:
            self._call = partial(_drawing_from, self._generators, self._call)
        try:
            self.observations = Observations.of(self.env.observation_space)
        except InputError:
            self.close()
            raise

    def reset(self, seed: int | None = None) -> Any:
        self.steps, self._unread, self._earned = 0, self._levels, 0.0
        if seed is not None and self._generators:
            self._generators.seed(seed)
        result = self._call(lambda: self.env.reset(seed=seed))
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("`reset` must return (observation, info), as in Gymnasium.")
        return result[0]

    def step(self, action: Any) -> HostStep:
        self.steps += 1
        HostEnv.steps_of_all += 1
        result = five_values(self._call(self.env.step, action))
        observation, reward, terminated, truncated, info = result
        try:
            signals = read_signals(self.signals, reward, info)
        except InputError as error:
            raise InputError(f"At step {self.steps} of an episode: {error}") from None
        ended = bool(terminated or truncated) or self.steps == self._cut
        if not ended and self.steps >= self._endless:
            raise never_ends(self.steps)
        if self._unread:
            self._require_readings(signals, ended)
        if self._on_return:
            self._require_one_return(signals[0], info.get("return"))
        return HostStep(observation, reward, info, signals, ended, bool(terminated))

    def render(self) -> Any:
        return self._call(self.env.render)

    def require_finite(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        """The latest observation, flattened, which must be finite."""
        if len(broken := np.flatnonzero(~np.isfinite(observation))):
            raise InputError(
                f"At step {self.steps} of an episode, {self.observations.field(broken[0])} is "
                f"{observation[broken[0]]}. The environment must give finite numbers."
            )
        return observation

    def close(self) -> None:
        self._call(close, self.env)

    def _require_readings(self, signals: list[float], ended: bool) -> None:
        read = dict(zip(self.signals, signals, strict=True))
        self._unread = [total for total in self._unread if math.isnan(read[total.signal])]
        if ended and self._unread:
            raise self._unread[0].without_a_reading()

    def _require_one_return(self, reward: float, entry: Any) -> None:
        """An entry that only repeats the reward, or its sum so far, leaves no doubt."""
        self._earned += reward
        if entry is not None:
            meanings = [reward, self._earned] if self._on_return == {"sum"} else [reward]
            if not (isinstance(entry, Real) and np.isclose(float(entry), meanings, 1e-4).any()):
                raise two_returns()


def _guarded(guard: Guard, method: Callable[..., Any], *arguments: Any) -> Any:
    with WATCHDOG, guard:
        return method(*arguments)


def _drawing_from(generators: OwnGenerators, call: Callable[..., Any], *arguments: Any) -> Any:
    with generators:
        return call(*arguments)


def five_values(result: Any) -> tuple[Any, Any, Any, Any, Mapping[str, Any]]:
    """A step as Gymnasium has it. Safety-Gymnasium's sixth value, the cost, goes into `info`."""
    if len(result) not in (5, 6):
        raise InputError(
            f"`step` returned {len(result)} values. Return (observation, reward, terminated, "
            "truncated, info), or six values with the cost third."
        )
    info = result[-1]
    if type(info) is not dict and not isinstance(info := {} if info is None else info, Mapping):
        raise InputError(f"`step` must return a dict as its `info`, not {info!r}.")
    if len(result) == 6:
        info = {**info, "cost": result[2]}
    return result[0], result[1], result[-3], result[-2], info


def close(env: Any) -> None:
    """An environment that does not derive from Gymnasium's may have nothing to close."""
    if hasattr(env, "close"):
        env.close()


def never_ends(steps: int) -> InputError:
    return InputError(
        f"An episode had not ended after {steps:,} steps. "
        "Give the number of steps at which to end it: horizon=N, or --horizon N. "
        "To keep what a run has learnt, start the new one with --init RUN."
    )


def only_once(error: Exception) -> InputError:
    return InputError(
        f"The environment started once, but not a second time ({type(error).__name__}: {error}). "
        "Let its `close` release the simulator; or start the simulator once, outside the class, "
        "and let every instance use that one."
    )
