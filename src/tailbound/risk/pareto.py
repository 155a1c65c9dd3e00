"""The likelihood of a generalised Pareto tail, P(Y > y) = (1 + ξy/σ)^(−1/ξ) (Pickands, 1975).

At a fixed *bend* θ = ξ/σ, log(1 + θY)/θ is exponential with mean σ. So for excesses
y₁ > … > yₖ its spacings, each times its rank, are independent and exponential too (Rényi, 1953).
Any run of ranks then has its own likelihood, with σ in closed form, and only θ needs a grid
(Grimshaw, 1993). We keep to θ > 0, since every tail up to the exponential is light enough.
"""

from typing import NamedTuple

import numpy as np

from tailbound.risk.measures import Floats

GENTLEST, SHARPEST = 1e-3, 1e2
"""The range of θ × the median excess, which is 2^ξ − 1: from an exponential tail to ξ = 6.7."""


class Terms(NamedTuple):
    """A row for each bend, and a column for each excess from the worst down."""

    bends: Floats
    spacings: Floats
    logs: Floats
    """log(1 + θy)."""

    @classmethod
    def of(cls, excesses: Floats, points: int) -> "Terms":
        bends = np.geomspace(GENTLEST, SHARPEST, points) / np.median(excesses)
        logs = np.log1p(np.outer(bends, excesses))
        # Rounding can close the gap between two huge neighbours.
        gaps = np.maximum(-np.diff(logs, append=0.0), np.finfo(float).eps * logs)
        return cls(bends, gaps * np.arange(1, len(excesses) + 1) / bends[:, None], logs)

    def only(self, ranks: slice) -> "Terms":
        return Terms(self.bends, self.spacings[:, ranks], self.logs[:, ranks])

    @property
    def scales(self) -> Floats:
        """The likeliest σ at each bend."""
        return self.spacings.mean(axis=1)

    @property
    def profile(self) -> Floats:
        """The log-likelihood at each bend: −k(log σ + 1) − Σ log(1 + θy), less a constant."""
        return -self.logs.shape[1] * (np.log(self.scales) + 1) - self.logs.sum(axis=1)

    @property
    def evidence(self) -> float:
        """The log-likelihood ratio of the best fit to an exponential tail."""
        profile = self.profile
        return float(profile.max() - profile[0])

    def best_of_first(self) -> Floats:
        """The highest log-likelihood of the first 0, 1, …, k columns."""
        counts = np.arange(1, self.logs.shape[1] + 1)
        scales = self.spacings.cumsum(axis=1) / counts
        profiles = -counts * (np.log(scales) + 1) - self.logs.cumsum(axis=1)
        return np.append(0.0, profiles.max(axis=0))
