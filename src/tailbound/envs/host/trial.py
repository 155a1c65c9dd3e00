"""Trial episodes with random actions: how long they last, and whether the signals are there."""

import math
import time
from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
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


def random_steps(
    env: HostEnv, actions: Actions, seed: int, reseed: bool = True
) -> Iterator[tuple[NDArray[np.float32], HostStep]]:
    """Endless episodes, each step with its flat observation. The actions are always the same."""
    rng = np.random.default_rng(0)
    for episode in count():
        episode_seed = (seed * MOST_STEPS + episode) % 2**31 if reseed or not episode else None
        env.require_finite(env.observations.flatten(env.reset(episode_seed)))
        ended = False
        while not ended:
            step = env.step(actions.random(rng))
            ended = step.ended
            yield env.require_finite(env.observations.flatten(step.observation)), step


def trace(steps: Iterator[tuple[NDArray[np.float32], HostStep]]) -> NDArray[np.float64]:
    """All that a learner would see of the first few steps."""
    return np.array([np.r_[flat, s.signals, s.ended] for flat, s in islice(steps, TRACE_STEPS)])


def same(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def require_any_seed(env: HostEnv) -> None:
    def refused(seed: int, error: Exception) -> InputError:
        env.reset()  # if this fails too, the seed is not the cause
        return InputError(
            f"reset(seed={seed}) failed ({type(error).__name__}: {error}), and seeds may be "
            f"anything from 0 to {LARGEST_SEED:,}. If the seed picks one of N scenarios, map "
            "it first, in `reset` or in a wrapper: seed = None if seed is None else seed % N."
        )

    for seed in (0, LARGEST_SEED):
        with explained(partial(refused, seed)):
            env.reset(seed)


def try_out(env: HostEnv, actions: Actions) -> Trial:
    """Play until every signal has been reported and the horizon is known."""
    missing, seen = set(env.signals), set[str]()
    lengths, truncated, began, taken = list[int](), False, time.perf_counter(), 0
    steps = islice(random_steps(env, actions, 0, reseed=False), MOST_STEPS)
    for taken, (_, step) in enumerate(steps, 1):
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
        raise never_reported(min(missing), seen, f"in {taken:,} steps of random actions")
    if not (env.horizon or lengths):
        raise never_ends(MOST_STEPS)
    speed = (time.perf_counter() - began) / taken
    bounded = bool(env.horizon) or truncated or _always_as_long(env, actions, lengths)
    return Trial(env.horizon or max(lengths[:TRIAL_EPISODES]), bounded, speed)


def _always_as_long(env: HostEnv, actions: Actions, lengths: list[int]) -> bool:
    """Random play can fail at the same step every time, so both extreme actions are tried too."""

    def length(action: object) -> int | None:
        env.reset(0)
        return next((env.steps for _ in range(lengths[0]) if env.step(copy(action)).ended), None)

    extremes = actions.shaped([actions.low, actions.high])
    return len(set(lengths)) == 1 and all(length(action) == lengths[0] for action in extremes)
