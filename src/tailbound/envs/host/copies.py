"""Whether copies of an environment can be trusted to play side by side.

Copies that repeat each other's episodes would make a sample look larger than it is, and so a
verdict surer than it should be. Copies that share their state would spoil each other's totals.
"""

from contextlib import ExitStack, closing
from enum import Enum
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.host.attributes import Attributes
from tailbound.envs.host.env import HostConfig, HostEnv
from tailbound.envs.host.trial import MOST_STEPS, same, trace, trial_steps


class Kind(Enum):
    """Each value completes a sentence that begins with the environment's name."""

    SEEDED = "repeats an episode given its seed, and other seeds give other episodes"
    FIXED = "played the same episodes under different seeds"
    UNSEEDED = "has randomness that `reset(seed=...)` does not set"
    LOCKSTEP = (
        "has state that `reset(seed=...)` does not set, in which its copies repeat each other"
    )
    CARRIES = "has episodes that depend on those before them, and not on their seed alone"
    SHARED = "has copies that disturb each other"
    SINGLE = "can be open only once at a time"
    ONLY = "cannot be copied faithfully"
    BATCHED = "is a batch, whose episodes follow from no seed of their own"

    @property
    def trains_side_by_side(self) -> bool:
        return self.judged_side_by_side or self is Kind.UNSEEDED

    @property
    def judged_side_by_side(self) -> bool:
        """Only where seeds have shown that the copies are independent, or a verdict will."""
        return self in (Kind.SEEDED, Kind.FIXED, Kind.BATCHED)

    @property
    def follows_seeds(self) -> bool:
        """Whether nothing has shown otherwise."""
        return self not in (Kind.UNSEEDED, Kind.LOCKSTEP, Kind.CARRIES)


class Sample(NamedTuple):
    """What a new copy plays from seed 0, and what it then holds."""

    trace: NDArray[np.float64]
    attributes: Attributes


class Copies(NamedTuple):
    kind: Kind
    sample: Sample | None = None
    """What all true copies have in common, if they play the same."""
    remembers: bool = False
    """It holds something of its earlier episodes, which may come to matter."""


def sample_of(env: HostEnv, actions: Actions, seed: int = 0) -> Sample:
    return Sample(trace(trial_steps(env, actions, seed)), env.simulator.attributes())


def compare_copies(config: HostConfig, actions: Actions) -> Copies:
    config = config._replace(limited=())  # random actions need not earn a total
    with closing(HostEnv(config)) as one, ExitStack() as stack:
        first = sample_of(one, actions)
        next((s for *_, s in islice(trial_steps(one, actions, 2), MOST_STEPS) if s.ended), None)
        again = sample_of(one, actions)
        try:
            other = stack.enter_context(closing(HostEnv(config)))
            second = sample_of(other, actions)
            alike = same(first.trace, second.trace)
            if not same(first.trace, again.trace):
                return Copies(Kind.LOCKSTEP if alike else Kind.UNSEEDED)
            pairs = zip(trial_steps(one, actions, 0), trial_steps(other, actions, 1), strict=True)
            if not same(first.trace, trace(mine for mine, _ in pairs)):
                return Copies(Kind.SHARED)
        except Exception:  # one copy has just played these very steps
            return Copies(Kind.SINGLE)
        reseeded = sample_of(other, actions, seed=1)
    if not alike or first.attributes.shared_with(reseeded.attributes).generators:
        return Copies(Kind.UNSEEDED)
    kind = Kind.FIXED if same(first.trace, reseeded.trace) else Kind.SEEDED
    sample = Sample(first.trace, first.attributes.shared_with(second.attributes))
    return Copies(kind, sample, remembers=first.attributes != again.attributes)
