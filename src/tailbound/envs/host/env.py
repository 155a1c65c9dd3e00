"""One Gymnasium environment, stepped on the host, with what it returns checked and copied."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.host.plain_spaces import as_ours
from tailbound.envs.host.ranges import NOISE, Range, drawn
from tailbound.envs.host.simulator import Facts, Recipe, Simulator
from tailbound.envs.host.watchdog import WATCHDOG
from tailbound.envs.masks import read_mask
from tailbound.envs.noise import noisy
from tailbound.envs.observations import Observations
from tailbound.envs.signals import read_signals, two_returns
from tailbound.errors import InputError, explained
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
    mass: float = 1.0
    """A factor on the mass of every MuJoCo body."""
    ranges: tuple[Range, ...] = ()
    """The disturbances that each seed draws a level of."""
    masked: Actions | None = None
    """The actions, if a mask says which of them are legal."""
    controller: Any = None
    """A user's own, whose actions are the only ones that trials may take."""
    open: Callable[[Recipe], Any] = Simulator
    """It may give a stand-in for a `Simulator` that is in another Python, or part of a batch."""


class HostStep(NamedTuple):
    observation: Any
    reward: Any
    info: Mapping[str, Any]
    signals: list[float]
    ended: bool
    terminated: bool


class HostEnv:
    """Its episodes are cut at the horizon, if there is one."""

    steps_of_all: ClassVar[int] = 0
    """The steps of every instance in this process."""

    def __init__(self, config: HostConfig) -> None:
        self.signals, self.horizon, self.steps = config.signals, config.horizon, 0
        self._cut = None if config.ends_itself else config.horizon
        self._endless = ENDLESS if config.horizon is None else LARGEST["horizon"]
        self._levels = [total for total in config.limited if total.needs_a_reading]
        self._on_return = {total.kind for total in config.limited if total.signal == "return"}
        self._unread, self._earned = self._levels, 0.0
        self._call, self._masked = in_users_precision(_watched), config.masked
        self.controller, self._ended = config.controller, False
        self.info: Mapping[str, Any] = {}
        """That of the latest reset or step."""
        self._ranges, self._noise = config.ranges, np.random.default_rng(0)
        self.levels: dict[str, Any] = {}
        """Those of this episode."""
        recipe = Recipe(
            config.make, config.folder, config.draws_globally, config.mass, config.ranges
        )
        with explained(only_once):  # it was made once already, when its name was resolved
            self.simulator: Simulator = self._call(config.open, recipe)
        observations, actions, *rest = self.simulator.facts()
        self.facts = Facts(as_ours(observations), as_ours(actions), *rest)
        try:
            self.observations = Observations.of(self.facts.observation_space).with_mask(
                self._masked
            )
        except InputError:
            self.close()
            raise

    @property
    def steps_left(self) -> int:
        """Those that the episode may still take."""
        return (self._cut or self._endless) - self.steps

    def use_mask(self, actions: Actions) -> None:
        self._masked, self.observations = actions, self.observations.with_mask(actions)

    def reset(self, seed: int | None = None) -> Any:
        self.steps, self._unread, self._earned, self._ended = 0, self._levels, 0.0, False
        observation, self.info = self._call(self.simulator.reset, seed)
        if self._ranges and seed is not None:
            self.levels, self._noise = drawn(self._ranges, seed), np.random.default_rng([seed, 2])
        return self._with_noise(observation) if NOISE in self.levels else observation

    def step(self, action: Any) -> HostStep:
        self.steps += 1
        HostEnv.steps_of_all += 1
        observation, reward, terminated, truncated, info = self._call(self.simulator.step, action)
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
        self.info, self._ended = info, ended
        observation = self._with_noise(observation) if NOISE in self.levels else observation
        return HostStep(observation, reward, info, signals, ended, bool(terminated))

    def flatten(self, observation: Any) -> NDArray[np.float32]:
        """The latest observation, followed by its mask. At an episode's end, that allows all."""
        flat = self.observations.flatten(observation)
        if self._masked is None:
            return flat
        if self._ended:
            return np.concatenate([flat, np.ones(self.observations.mask, np.float32)])
        try:
            return np.concatenate([flat, read_mask(self._masked, observation, self.info)])
        except InputError as error:
            raise InputError(f"At step {self.steps} of an episode: {error}") from None

    def render(self) -> Any:
        return self._call(self.simulator.render)

    def require_finite(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        """The latest observation, flattened, which must be finite."""
        if not (finite := np.isfinite(observation)).all():
            broken = int(finite.argmin())
            raise InputError(
                f"At step {self.steps} of an episode, {self.observations.field(broken)} is "
                f"{observation[broken]}. The environment must give finite numbers."
            )
        return observation

    def close(self) -> None:
        self._call(self.simulator.close)

    def _with_noise(self, observation: Any) -> Any:
        """Another Python sends none while an action is held. The draws must still be the same."""
        self._unspoilt = self._unspoilt if observation is None else observation
        return noisy(self.facts.observation_space, self._unspoilt, self.levels[NOISE], self._noise)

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


def _watched(method: Callable[..., Any], *arguments: Any) -> Any:
    with WATCHDOG:
        return method(*arguments)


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
