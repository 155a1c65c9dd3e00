"""Risk measures of a loss: a total, signed so that high is bad.

A *distortion* measure reweights the chance s that the loss is above each level:
risk = x₁ + Σ (xᵢ₊₁ − xᵢ) · distort(P(X > xᵢ)). In terms of the distribution function's
distortion G, distort(s) = 1 − G(1 − s); working from the top keeps small tails accurate.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Mean:
    def distort(self, above: Floats) -> Floats:
        return above


@dataclass(frozen=True)
class CVaR:
    """CVaR: the average of the worst `share` of episodes (Rockafellar and Uryasev, 2000)."""

    share: float

    def distort(self, above: Floats) -> Floats:
        return np.minimum(1.0, above / self.share)


@dataclass(frozen=True)
class BestCVaR:
    """The average of the best `share` of episodes."""

    share: float

    def distort(self, above: Floats) -> Floats:
        return np.maximum(0.0, 1 - (1 - above) / self.share)


@dataclass(frozen=True)
class Wang:
    """Φ(Φ⁻¹(s) + β), which moves a normal loss up by β standard deviations (Wang, 2000)."""

    beta: float

    def distort(self, above: Floats) -> Floats:
        return ndtr(ndtri(above) + self.beta)


@dataclass(frozen=True)
class Cpw:
    """s^β / (s^β + (1 − s)^β)^(1/β), for losses (Tversky and Kahneman, 1992)."""

    beta: float

    def distort(self, above: Floats) -> Floats:
        power = above**self.beta
        return power / (power + (1 - above) ** self.beta) ** (1 / self.beta)


@dataclass(frozen=True)
class Worst:
    """The worst episode: `max`, or `min` where low is bad."""

    def distort(self, above: Floats) -> Floats:
        return (above > 0).astype(float)


@dataclass(frozen=True)
class Quantile:
    """The ordinary quantile of the total at `level`, whichever end is bad."""

    level: float


@dataclass(frozen=True)
class Chance:
    """The probability that the total is past `threshold`."""

    threshold: float


Distortion = Mean | CVaR | BestCVaR | Wang | Cpw | Worst
Measure = Distortion | Quantile | Chance


def rank_weights(measure: Distortion, masses: Floats) -> Floats:
    """The weight of each sorted loss, given its unnormalised probability (on the last axis).

    risk = weights @ losses. A loss that takes the whole weight gets exactly 1, so a tail that
    sits on the limit is not rounded past it.
    """
    at_or_above = np.cumsum(masses[..., ::-1], axis=-1)
    distorted = measure.distort(at_or_above / at_or_above[..., -1:])
    return np.diff(distorted, axis=-1, prepend=0.0)[..., ::-1]


def risk_of(measure: Distortion, losses: Floats) -> float:
    """The measure of the sample's own distribution."""
    values, counts = np.unique(losses, return_counts=True)
    return float(rank_weights(measure, counts.astype(float)) @ values)
