"""What rollouts hand to learners and to judges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import NDArray

from tailbound.envs.host.scripts import Script
from tailbound.risk.history import History, telling
from tailbound.risk.totals import RunningTotals, Total, signals_of


class Segment(NamedTuple):
    """Consecutive decisions of many slots. A slot starts anew straight after an episode ends.

    The last axis of totals follows `EnvInfo.totals`, whose first entry is the return.
    """

    inputs: Float[Array, "steps+1 slots inputs"]
    """The policy's raw inputs at each decision, and at the one after the last."""
    before: RunningTotals
    """The episode up to each of those decisions."""
    samples: Float[Array, "steps slots sample"]
    log_probabilities: Float[Array, "steps slots"]
    rewards: Float[Array, "steps slots"]
    after: Float[Array, "steps slots totals"]
    """The totals once the action has run: the episode's own, where it ended."""
    ended: Bool[Array, "steps slots"]
    whole: Bool[Array, "steps slots"]
    """The episode ended, and not by the cut that staggers the slots."""


class EpisodeStats(NamedTuple):
    """What segments say of their episodes, for the training loop. Leading axes may be anything."""

    totals: Any
    whole: Any
    lowest: Any
    """The least value of each signal in one step, or 0 if that is less."""
    highest: Any
    omitted: Any
    fault: Any
    """See `first_fault`."""


class Episodes(NamedTuple):
    """Whole episodes, in the order of their seeds."""

    totals: Float[np.ndarray, "episodes totals"]
    lowest: Float[np.ndarray, " signals"]
    highest: Float[np.ndarray, " signals"]
    steps: int = 0
    """How many it took, where that is counted: in Gymnasium environments, as are the rest."""
    marks: Any = None
    """For each episode, one number that stands for its observations."""
    scripts: Sequence[Script] = ()
    """A few of the episodes, written down step by step."""
    firsts: Any = None
    """As `marks`, for the first observation alone."""
    seeds: Any = None
    """What `reset` got for each, if it is known to have got one."""

    def histories(self, totals: tuple[Total, ...]) -> dict[Total, History]:
        return histories_beside(self, (), totals)


class Samples(NamedTuple):
    """What a verdict is reached on. Where episodes follow from their seeds, that is one sample."""

    played: Episodes
    """If they do not, one long-lived instance has played these."""
    on_new: Episodes | None = None
    """Then a new instance has played each of these."""
    on_several: Episodes | None = None
    """These showed that they do not, unless `played` did."""
    flaw: str | None = None
    """Why they are no fair sample, if they are not."""


def histories_beside(
    own: Episodes, others: Sequence[Episodes], totals: tuple[Total, ...]
) -> dict[Total, History]:
    """What is known of one policy, with what the episodes of others can tell of it."""
    lowest = np.min([played.lowest for played in (own, *others)], axis=0)
    highest = np.max([played.highest for played in (own, *others)], axis=0)
    names, found = signals_of(totals), {}
    for column, total in enumerate(totals):
        steps = np.array([lowest, highest])[:, names.index(total.signal)]
        groups = [played.totals[:, column] for played in others]
        found[total] = History.of(steps, telling(groups, own.totals[:, column]))
    return found


def staggered_cuts(slots: int, horizon: int) -> NDArray[np.int32]:
    """Where to cut each slot's first episode, so that every batch holds all phases of one."""
    # The golden ratio spreads any run of neighbouring slots, and so any minibatch, evenly.
    phases = np.arange(1, slots + 1) * (5**0.5 - 1) / 2 % 1
    return np.ceil(phases * horizon).astype(np.int32)
