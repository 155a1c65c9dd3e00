"""Permutation tests of whether episodes can pass for independent draws from one distribution.

Each says yes only if no permutation of many does as much, so a fair sample is accused about once
in 10,000 times, whatever its distribution (Besag and Clifford, 1991).
"""

from collections.abc import Callable

import numpy as np

from tailbound.risk.measures import Floats

ROUNDS, DRAWS = 100, 100
MOST_BLOCKS, MOST_IN_ROUNDS = 2_000, 20_000


def shows_order(series: Floats) -> bool:
    """Whether it drifts or changes at some point, or its neighbours are related."""
    scores = _in_blocks(_ranks(series))
    scores -= scores.mean()
    before = np.arange(1, len(scores))

    def change(rows: Floats) -> Floats:
        sums = np.cumsum(rows, axis=-1)[..., :-1]
        return (sums**2 / (before * before[::-1])).max(axis=-1, initial=0)

    def likeness(rows: Floats) -> Floats:
        return abs((rows[..., 1:] * rows[..., :-1]).sum(axis=-1))

    def shuffled(rng: np.random.Generator) -> Floats:
        return rng.permuted(np.tile(scores, (DRAWS, 1)), axis=1)

    return any(_stands_out(statistic, scores, shuffled) for statistic in (change, likeness))


def differ(first: Floats, second: Floats) -> bool:
    """Whether paired samples differ in their place or their spread."""
    ranks = _ranks(np.concatenate([first, second]))
    for scores in (ranks, abs(ranks - ranks.mean())):
        gaps = _in_blocks(np.subtract(*np.split(scores, 2)))
        flipped = lambda rng, gaps=gaps: gaps * rng.choice([-1, 1], (DRAWS, len(gaps)))  # noqa: E731
        if _stands_out(lambda rows: abs(rows.sum(axis=-1)), gaps, flipped):
            return True
    return False


def _stands_out(
    statistic: Callable[[Floats], Floats],
    data: Floats,
    rearranged: Callable[[np.random.Generator], Floats],
) -> bool:
    rng, observed = np.random.default_rng(0), statistic(data) * (1 - 1e-9)  # a tie is no excess
    return all(statistic(rearranged(rng)).max() < observed for _ in range(ROUNDS))


def _ranks(values: Floats) -> Floats:
    """Ties get the middle one."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[place]


def _in_blocks(scores: Floats) -> Floats:
    """Sums of neighbours, which keep a long test quick. The first few may be left over."""
    size = -(-len(scores) // MOST_BLOCKS)
    return scores[len(scores) % size :].reshape(-1, size).sum(axis=1)


def rounds_are_related(table: Floats) -> bool:
    """`shows_order` for (rounds, slots), and whether the slots of a round share something.

    Slots may differ from each other, so only the episodes of one slot are ever exchanged.
    """
    table = table[:, : MOST_IN_ROUNDS // 4]
    table = table[:: -(-table.size // MOST_IN_ROUNDS)]
    scores = _ranks(table.ravel()).reshape(table.shape)
    scores -= scores.mean(axis=0)

    def sharing(tables: Floats) -> Floats:
        return (tables.sum(axis=-1) ** 2).sum(axis=-1)

    def likeness(tables: Floats) -> Floats:
        products = (tables[..., 1:, :] * tables[..., :-1, :]).sum(axis=(-2, -1))
        return abs(products + (scores**2).sum() / len(scores))  # centring takes that much off

    def shuffled(rng: np.random.Generator) -> Floats:
        return rng.permuted(np.tile(scores, (DRAWS, 1, 1)), axis=1)

    related = any(_stands_out(statistic, scores, shuffled) for statistic in (sharing, likeness))
    return related or shows_order(scores.sum(axis=1))
