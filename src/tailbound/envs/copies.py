"""Whether copies of an environment can be trusted to play side by side.

Copies that repeat each other's episodes would make a sample look larger than it is, and so a
verdict surer than it should be. Copies that share their state would spoil each other's totals.
"""

from contextlib import closing
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.host import HostEnv, Recipe
from tailbound.envs.trial import random_steps, same, trace


class Kind(Enum):
    """Each value completes a sentence that begins with the environment's name."""

    SEEDED = "repeats an episode given its seed, and other seeds give other episodes"
    FIXED = "played the same episodes under different seeds"
    UNSEEDED = "has randomness that `reset(seed=...)` does not set"
    LOCKSTEP = (
        "has state that `reset(seed=...)` does not set, in which its copies repeat each other"
    )
    SHARED = "has copies that disturb each other"
    ONLY = "cannot be copied faithfully"

    @property
    def independent(self) -> bool:
        return self in (Kind.SEEDED, Kind.FIXED, Kind.UNSEEDED)


class Copies(NamedTuple):
    kind: Kind
    trace: NDArray[np.float64] | None = None
    """What any true copy plays from seed 0, if they all play the same."""


def compare_copies(recipe: Recipe, actions: Actions) -> Copies:
    def play(env: HostEnv, seed: int = 0) -> NDArray[np.float64]:
        return trace(random_steps(env, actions, seed))

    with closing(HostEnv(recipe)) as one:
        first, again = play(one), play(one)
        with closing(HostEnv(recipe)) as other:
            alike = same(first, play(other))
            if not same(first, again):
                return Copies(Kind.LOCKSTEP if alike else Kind.UNSEEDED)
            pairs = zip(random_steps(one, actions, 0), random_steps(other, actions, 1), strict=True)
            if not same(first, trace(mine for mine, _ in pairs)):
                return Copies(Kind.SHARED)
            if not alike:
                return Copies(Kind.UNSEEDED)
            return Copies(Kind.FIXED if same(first, play(other, 1)) else Kind.SEEDED, first)
