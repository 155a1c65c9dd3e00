"""A stochastic barrier function: B is near 0 at the start, 1 on the unsafe set, and does not rise.

Then B bounds the chance of ever being unsafe (Kushner, 1967; Prajna et al., 2007):

    P(unsafe) ≤ (max B(initial) + Σₜ (E[B(xₜ₊₁) − B(xₜ)])⁺) / min B(unsafe).

We can take those extremes only over samples, and the flights are a model's, so it is an estimate.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser

Flights = Float[Array, "decisions+1 batch state"]


def height(barrier: Network, units: Normaliser, states: Array) -> Array:
    return jax.nn.sigmoid(barrier(units(states))[..., 0])


def rises(barrier: Network, units: Normaliser, flights: Flights) -> Array:
    """Σₜ (B(xₜ₊₁) − B(xₜ))⁺, averaged over the flights. GSBF's code takes the largest one rise."""
    return jax.nn.relu(jnp.diff(height(barrier, units, flights), axis=0)).sum(axis=0).mean()


def barrier_loss(barrier: Network, units: Normaliser, flights: Flights, unsafe: Array) -> Array:
    """rises + B(initial) + (1 − B(unsafe)), the last two as log losses, which never go flat."""
    initial, inside = (barrier(units(states)) for states in (flights[0], unsafe))
    ends = jax.nn.softplus(initial).mean() + jax.nn.softplus(-inside).mean()
    return rises(barrier, units, flights) + ends


def chance_bound(barrier: Network, units: Normaliser, flights: Flights, unsafe: Array) -> Array:
    heights = height(barrier, units, flights)
    drift = jax.nn.relu(jnp.diff(heights, axis=0).mean(axis=1)).sum()
    return jnp.minimum((heights[0].max() + drift) / height(barrier, units, unsafe).min(), 1)
