"""Which of a sample's worst losses make up its tail."""

import numpy as np

from tailbound.risk.measures import Floats
from tailbound.risk.pareto import Terms

FEWEST = 10
FEWEST_AFTER_BREAK = 30
"""Where there is one cluster there may be more, and fewer losses could not show their breaks."""
MOST = 2000
AT_A_CAP = 3
"""A total whose worst value comes up this often has a ceiling."""
FEWEST_DISTINCT = 5
SAME = 1e-4
"""Excesses closer than this share of their median differ only by rounding."""
BREAK = 7.5
"""The gain in log-likelihood that marks a break. An unbroken tail shows it once in 30 or so."""
STRAYS = 3
KEPT = 0.85
"""The share of the losses above a break that is fitted. The lowest still mix with those below."""
BENDS = 48


def peaks(ordered: Floats, small_clusters: bool = False) -> Floats:
    """The tail's excesses over its threshold, the worst first; none where it is too short to fit.

    A second cluster, such as crashes, would look like a heavy tail beside the bulk. So the tail
    ends at the highest break in its law, as in Grama and Spokoiny (2008). Unlike them we split
    from the whole downwards, and a break above which lie only a few strays drops the strays.
    """
    excesses, fewest = _untied(ordered[-min(len(ordered) // 2, MOST) - 1 :]), FEWEST
    while len(excesses) >= fewest and (above := _break(excesses)):
        excesses = excesses[above:] if above <= STRAYS else _worst(excesses, int(KEPT * above))
        fewest = FEWEST if small_clusters else FEWEST_AFTER_BREAK
    if len(excesses) < fewest or ordered[-AT_A_CAP] == ordered[-1]:
        return excesses[:0]
    return _worst(excesses, max(_past_the_hump(ordered), FEWEST))


def _worst(excesses: Floats, count: int) -> Floats:
    return excesses[:count] - excesses[count] if count < len(excesses) else excesses


def _past_the_hump(ordered: Floats) -> int:
    """How many losses lie past q₂₅ + 2(q₂₅ − q₅), and at least 1.5 n^(2/3).

    The shoulder of a bell makes a tail look lighter than it is. The good side shows how wide the
    bell is: a skewed sample keeps its whole worse half, and a symmetric one much less.
    """
    n = len(ordered)
    low, quartile = ordered[n // 20], ordered[n // 4]
    past = n - int(np.searchsorted(ordered, quartile + 2 * (quartile - low)))
    return max(past, int(1.5 * n ** (2 / 3)))


def _untied(ordered: Floats) -> Floats:
    """Excesses over the first loss, with ties spread exponentially down to the next value."""
    excesses = ordered[ordered > ordered[0]].astype(float) - ordered[0]
    k = len(excesses)
    if k < FEWEST:
        return excesses[:0]
    ends = np.flatnonzero(np.diff(excesses, append=np.inf) > SAME * np.median(excesses))
    if len(ends) < FEWEST_DISTINCT:
        return excesses[:0]
    rarity = -np.log(np.arange(k + 1, 0, -1))
    knots = np.append(0, ends + 1)
    return np.interp(rarity[1:], rarity[knots], np.append(0.0, excesses[ends]))[::-1]


def _break(excesses: Floats) -> int:
    """How many excesses lie above a place where two tails and a gap fit far better than one tail.

    It is 0 where there is no such place.
    """
    terms = Terms.of(excesses, BENDS)
    profile = terms.profile
    best = int(profile.argmax())
    gaps = -np.diff(excesses, append=0.0) * np.arange(1, len(excesses) + 1)
    # Only a gap that is wider than the one tail expects may have a scale of its own.
    scales = np.maximum(gaps, terms.scales[best] * (1 + terms.bends[best] * excesses))
    above = terms.best_of_first()[:-1]
    below = terms.only(slice(None, None, -1)).best_of_first()[-2::-1]
    gains = above - np.log(scales) - gaps / scales + below - profile[best]
    return int(gains.argmax()) + 1 if gains.max() > BREAK else 0
