"""Trial episodes: how long they last, and whether the signals are there."""

import math
import time
from collections.abc import Iterator
from copy import copy, deepcopy
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.host.controllers import acting
from tailbound.envs.host.env import HostEnv, HostStep, never_ends
from tailbound.envs.signals import names_in, never_reported
from tailbound.errors import InputError, explained

TRIAL_EPISODES = 10
ENOUGH_STEPS = 2_000
MOST_STEPS = 20_000
TRACE_STEPS = 64
LARGEST_SEED = 2**31 - 1


class Trial(NamedTuple):
    horizon: int
    """The one at which episodes are cut, or else the length of the longest."""
    bounded: bool
    """Whether episodes were seen to have a time limit. If not, skill may prolong them."""
    seconds_per_step: float
    ends_early: bool = False
    """Whether an episode was seen to end before its time limit."""


class TrialStep(NamedTuple):
    before: NDArray[np.float32]
    action: Any
    after: NDArray[np.float32]
    """This and `before` are flat observations."""
    outcome: HostStep


def trial_steps(
    env: HostEnv, actions: Actions, seed: int, reseed: bool = True
) -> Iterator[TrialStep]:
    """Endless episodes. The actions are the controller's, or else random and always the same."""
    rng = np.random.default_rng(0)
    for episode in count():
        episode_seed = (seed * MOST_STEPS + episode) % 2**31 if reseed or not episode else None
        observation, step = env.reset(episode_seed), None
        flat = env.require_finite(env.flatten(observation))
        control = env.controller and acting(env.controller, episode)
        while not (step and step.ended):
            if control:
                action = control(env, observation, step)
            else:
                action = actions.random(rng, _mask(env, flat))
            step, before = env.step(deepcopy(action) if actions.nesting else copy(action)), flat
            flat = env.require_finite(env.flatten(observation := step.observation))
            yield TrialStep(before, action, flat, step)


def _mask(env: HostEnv, flat: NDArray[np.float32]) -> NDArray[np.float32]:
    return flat[len(flat) - env.observations.mask :]


def trace(steps: Iterator[TrialStep]) -> NDArray[np.float64]:
    """All that a learner would see of the first few steps."""
    first = islice(steps, TRACE_STEPS)
    return np.array([np.r_[flat, step.signals, step.ended] for *_, flat, step in first])


def same(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def require_any_seed(env: HostEnv) -> Any:
    """It gives the observation of its last reset."""

    def refused(seed: int, error: Exception) -> InputError:
        env.reset()  # if this fails too, the seed is not the cause
        return InputError(
            f"reset(seed={seed}) failed ({type(error).__name__}: {error}), and seeds may be "
            f"anything from 0 to {LARGEST_SEED:,}. If the seed picks one of N scenarios, map "
            "it first, in `reset` or in a wrapper: seed = None if seed is None else seed % N."
        )

    def tried(seed: int) -> Any:
        with explained(partial(refused, seed)):
            return env.reset(seed)

    tried(0)
    return tried(LARGEST_SEED)


def try_out(env: HostEnv, actions: Actions) -> Trial:
    """Play until every signal has been reported and the horizon is known."""
    missing, seen = set(env.signals), set[str]()
    lengths, truncated, began, taken = list[int](), False, time.perf_counter(), 0
    steps = islice(trial_steps(env, actions, 0, reseed=False), MOST_STEPS)
    opening = 0.0
    for taken, (*_, step) in enumerate(steps, 1):
        if taken == 1:
            opening = time.perf_counter() - began
        missing -= {s for s, x in zip(env.signals, step.signals, strict=True) if not math.isnan(x)}
        seen |= names_in(step.info)
        if step.ended:
            lengths.append(env.steps)
            truncated |= not step.terminated
        enough = taken >= ENOUGH_STEPS
        if missing:
            if enough and len(lengths) >= TRIAL_EPISODES:  # it may be reported at rare steps only
                break
        elif taken >= TRACE_STEPS and (
            env.horizon or len(lengths) >= (1 if enough else TRIAL_EPISODES)
        ):
            break
    if missing:
        whose = "the policy's" if env.controller else "random"
        raise never_reported(min(missing), seen, f"in {taken:,} steps of {whose} actions")
    if not (env.horizon or lengths):
        raise never_ends(MOST_STEPS)
    # A slow reset is paid once in an episode, which may be far longer than this trial.
    spread = taken if lengths else max(taken, env.horizon or 0)
    speed = (time.perf_counter() - began - opening) / taken + opening / spread
    bounded = bool(env.horizon) or truncated or _always_as_long(env, actions, lengths)
    horizon = env.horizon or max(lengths[:TRIAL_EPISODES])
    return Trial(horizon, bounded, speed, min(lengths, default=horizon) < horizon)


def _always_as_long(env: HostEnv, actions: Actions, lengths: list[int]) -> bool:
    """Random play can fail at the same step every time, so both extreme actions are tried too."""

    def length(highest: bool) -> int | None:
        observation = env.reset(0)
        for _ in range(lengths[0]):
            step = env.step(actions.extreme(highest, _mask(env, env.flatten(observation))))
            if step.ended:
                return env.steps
            observation = step.observation
        return None

    extremes = () if env.controller else (False, True)
    return len(set(lengths)) == 1 and all(length(highest) == lengths[0] for highest in extremes)
