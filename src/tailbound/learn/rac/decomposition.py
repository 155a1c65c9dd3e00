"""RAC's limit on a single state (its equation 2): cost so far + U(1 − ν + τ) ≤ d / (g(τ)·H).

g is the measure's weight on the level τ. The paper prints H as ∫g, which is always 1, and would
hold CVaR 0.9 to a tenth of its limit. We take the length of g's support, which gives d itself.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import BestCVaR, Cpw, CVaR, Wang, Worst, rank_weights

CELLS = 100


class StateLimit(NamedTuple):
    applies: Array
    """False where no level under ν has any weight: such a step carries no penalty."""
    level: Array
    """1 − ν + τ, at which the forward critic is read."""
    threshold: Array


def state_limit(constraint: Constraint, limit: Array, nu: Array, uniform: Array) -> StateLimit:
    """`uniform` places τ within the part of g's support that lies in [0, ν]."""
    low, high = _support(constraint)
    tau = low + uniform * (jnp.minimum(high, nu) - low)
    threshold = jnp.full_like(nu, constraint.threshold if constraint.counts_episodes else limit)
    match constraint.measure:
        case Worst():
            tau = nu  # g·H is undefined, and only the top of the cost to come can matter
        case Wang() | Cpw():
            # Averaged over cells, because g itself tends to 0 or infinity at the ends.
            weights = jnp.asarray(CELLS * rank_weights(constraint.measure, np.ones(CELLS)))
            weight = weights[jnp.minimum(tau * CELLS, CELLS - 1).astype(int)]
            threshold = limit / jnp.maximum(weight, 1 / CELLS)
    return StateLimit(nu >= low, jnp.clip(1 - nu + tau, 0, 1), threshold)


def _support(constraint: Constraint) -> tuple[float, float]:
    match constraint.measure:
        case CVaR(share):
            return 1 - share, 1.0
        case BestCVaR(share):
            return 0.0, share
        case _ if constraint.counts_episodes:
            return 1 - constraint.allowed, 1 - constraint.allowed
        case _:
            return 0.0, 1.0
