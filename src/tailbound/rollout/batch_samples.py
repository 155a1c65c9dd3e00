"""Whether the episodes of a vector env are a fair sample. None of them can be replayed alone."""

import numpy as np

from tailbound.risk.order import rounds_are_related
from tailbound.rollout.segment import Episodes, Samples

RELATED = (
    "the episodes are no fair sample, as those of one batch are related, or change with the ones "
    "before: think of a draw that all slots share, data taken in order, or wear"
)
FROZEN = "the episodes are no fair sample, as each slot starts every one of its own alike"
FEWEST_ROUNDS = 4
"""In one round, what all the slots share could not show."""


def episodes_to_play(episodes: int, slots: int) -> int:
    return slots * max(-(-episodes // slots), FEWEST_ROUNDS)


def batch_sample(played: Episodes, episodes: int, slots: int) -> Samples:
    """So many of those played, drawn from every slot alike, with any flaw of them all."""
    kept = np.sort(np.random.default_rng(0).choice(len(played.totals), episodes, replace=False))
    sample = Episodes(played.totals[kept], played.lowest, played.highest, played.steps)
    return Samples(sample, flaw=_flaw(played, slots))


def _flaw(played: Episodes, slots: int) -> str | None:
    firsts, *tables = (
        x.reshape(-1, slots) for x in (played.firsts, played.marks, *played.totals.T)
    )
    for seen in ([firsts], tables):
        if all((x == x[0]).all() for x in seen) and any(np.ptp(x) > 0 for x in seen):
            return FROZEN
    return RELATED if any(map(rounds_are_related, tables)) else None
