"""How far a heavy tail reaches past a sample's worst loss, as a risk measure weighs it."""

import math
from typing import NamedTuple

import numpy as np

from tailbound.risk.measures import Distortion, Floats
from tailbound.risk.pareto import Terms
from tailbound.risk.peaks import peaks

EVIDENCE = 2.5
"""The log-likelihood ratio that shows a tail to be heavy. An exponential one reaches it 1 in 80."""
DOUBT, DOUBT_IN_FORECAST = (3, 0.5), (10, EVIDENCE)
"""How many of the worst losses are set aside, and the evidence that must remain without them."""
DROP = 2.11
"""Half of 2.054²: the fall in log-likelihood at a one-sided 98% bound. The bootstrap errs too."""
BENDS = 200
DEPTHS = np.append(0.0, np.geomspace(0.01, 600, 400))
"""Values of v at which a chance e^(−v) is still a float."""
FADED = 1e-3
FEWEST_TO_TELL, FEWEST_PEAKS_TO_TELL, LEAN = 1000, 100, 0.1
STEEP = 0.99
"""Under this `_slope`, a measure gives rare episodes more than their share."""


class Tail(NamedTuple):
    """A generalised Pareto tail, whose chances fall as x^(−1/ξ)."""

    shape: float
    """The likeliest ξ."""
    heaviest: float
    """An upper confidence bound on ξ."""
    scale: float
    """σ at the sample's worst loss, for that bound."""
    presumed: bool
    """Too few losses were at hand to tell, so the bound stands in for the likeliest ξ."""


def heavy_tail(ordered: Floats, weight: float = 1.0, steep: bool = False) -> Tail | None:
    """A peaks-over-threshold fit (Davison and Smith, 1990), if it is heavier than exponential.

    The bound is from the profile likelihood, with each loss counted as `weight` episodes. A few
    losses cannot show that a tail is heavy. So under a `steep` measure, a small test must show it
    to be light, and in a small tail of a large test any lean towards a heavy one is enough.
    """
    small = steep and weight * len(ordered) < FEWEST_TO_TELL
    excesses = peaks(ordered, small_clusters=small)
    if not len(excesses):
        return None
    terms = Terms.of(excesses, BENDS)
    profile, scales = terms.profile, terms.scales
    shapes = terms.bends * scales
    leans = weight * len(excesses) < FEWEST_PEAKS_TO_TELL and shapes[profile.argmax()] > LEAN
    presumed = small or bool(steep and leans)
    if not (presumed or _shown_heavy(terms, weight)):
        return None
    bound = np.flatnonzero(profile >= profile.max() - DROP / weight)[-1]
    scale = scales[bound] + shapes[bound] * excesses[0]
    return Tail(float(shapes[profile.argmax()]), float(shapes[bound]), float(scale), presumed)


def _shown_heavy(terms: Terms, weight: float) -> bool:
    """Three crashes are not a tail. Nor are ten, where a larger test will see them as a cluster."""
    doubted, needed = DOUBT_IN_FORECAST if weight > 1 else DOUBT
    rest = terms.only(slice(doubted, None))
    return terms.evidence >= EVIDENCE and rest.logs.size > 0 and rest.evidence >= needed


def past_the_worst(measure: Distortion, ordered: Floats, n: int) -> float:
    """Where a heavy tail puts the pseudo-episode of a test of n episodes; −∞ if none does.

    That is x + σ × `reach`, from the test's worst loss x and the tail's scale σ there. From a
    sample that is w times smaller, x is σ(w^ξ − 1)/ξ further out, and σ is w^ξ times larger.
    """
    weight = n / len(ordered)
    slope = _slope(measure, n)
    tail = heavy_tail(ordered, weight, slope < STEEP)
    if tail is None or (tail.heaviest if tail.presumed else tail.shape) <= slope - 0.5:
        return -math.inf
    growth = weight**tail.shape
    further = (growth - 1) / tail.shape + growth * reach(measure, tail.heaviest, n)
    return float(ordered[-1]) + tail.scale * further


def reach(measure: Distortion, shape: float, n: int) -> float:
    """The measure of the excess over the worst of n losses, over σ: ∫ e^(ξv) g(s·e^(−v))/g(s) dv.

    Here g is the distortion and s = 1/(n + 1). For g(s) = s^b this is 1/(b − ξ), and infinite from
    ξ = b on. We call it infinite from about b − 0.01, where floats end before the integrand fades.
    """
    if shape >= 1:
        return math.inf
    weights = measure.distort(np.exp(-DEPTHS) / (n + 1))
    terms = np.exp(shape * DEPTHS) * weights / weights[0]
    return math.inf if terms[-1] > FADED else float(np.trapezoid(terms, DEPTHS))


def _slope(measure: Distortion, n: int) -> float:
    """b, such that past ξ = b − ½ the estimate has infinite variance (Jones and Zitikis, 2003).

    Their b is the limit of the slope of log g(s) in log s. We take the slope at the sample's worst,
    since Wang's is still far from its limit there.
    """
    here, further = measure.distort(np.array([1.0, 0.5]) / (n + 1))
    return math.log2(here / further) if further > 0 else math.inf
