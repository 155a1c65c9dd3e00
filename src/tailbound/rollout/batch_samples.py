"""Whether the episodes of a vector env are a fair sample. None of them can be replayed alone."""

import numpy as np

from tailbound.risk.order import shows_order
from tailbound.rollout.segment import Episodes

RELATED = (
    "the episodes are no fair sample, as those of one batch are related, or change with the ones "
    "before: think of a draw that all slots share, data taken in order, or wear"
)
FROZEN = "the episodes are no fair sample, as each slot starts every one of its own alike"


def flaw_of(played: Episodes, slots: int) -> str | None:
    """The slots may differ from each other, so each is compared with its own average."""
    rounds = len(played.totals) // slots
    if rounds < 2:
        return None
    table = np.column_stack([played.totals, played.marks])[: rounds * slots]
    table = table.reshape(rounds, slots, -1)
    firsts = played.firsts[: rounds * slots].reshape(rounds, slots)
    if any((x == x[0]).all() and (x != x[:, :1]).any() for x in (firsts, table)) and rounds > 3:
        return FROZEN
    scores = (table - table.mean(axis=0)).reshape(rounds * slots, -1)
    return RELATED if any(map(shows_order, scores.T)) else None
