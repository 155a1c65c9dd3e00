"""Trial episodes with random actions: how long they last, and whether the signals are there."""

import math

import numpy as np

from tailbound.envs.actions import Actions
from tailbound.envs.host import HostEnv, checked_copy, never_ends
from tailbound.envs.signals import names_in, never_reported

TRIAL_EPISODES = 10
ENOUGH_STEPS = 2_000
MOST_STEPS = 20_000


def probe(env: HostEnv, actions: Actions, seed: int) -> int:
    """The horizon: the declared one, or else the length of the longest trial episode."""
    rng = np.random.default_rng(seed)
    missing, seen = set(env.signals), set[str]()
    lengths: list[int] = []
    env.reset(seed)
    for count in range(1, MOST_STEPS + 1):
        step = env.step(_random_action(actions, rng))
        checked_copy([env], env.observations.flatten(step.observation)[None])
        missing -= {s for s, x in zip(env.signals, step.signals, strict=True) if not math.isnan(x)}
        seen |= names_in(step.info)
        if step.ended:
            lengths.append(env.steps)
            env.reset()
        measured = len(lengths) >= (1 if count >= ENOUGH_STEPS else TRIAL_EPISODES)
        if not missing and (env.horizon or measured):
            break
        if missing and count >= ENOUGH_STEPS and len(lengths) >= TRIAL_EPISODES:
            raise never_reported(min(missing), seen, f"in {count:,} steps of random actions")
    if missing:
        raise never_reported(min(missing), seen, f"in {MOST_STEPS:,} steps of random actions")
    if not (env.horizon or lengths):
        raise never_ends(MOST_STEPS)
    return env.horizon or max(lengths)


def _random_action(actions: Actions, rng: np.random.Generator) -> object:
    flat = rng.uniform(actions.low, np.add(actions.high, actions.integer))
    return actions.shaped([np.floor(flat) if actions.integer else flat])[0]
