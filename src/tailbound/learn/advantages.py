"""Advantage estimates. Time is the first axis, and any others are a batch."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tailbound.hardware.devices import loop_unroll

Discount = float | Float[np.ndarray, " last"]
"""One for all, or one for each entry of the last axis."""


def discounted_tails(
    values: Float[Array, "steps ..."], ended: Bool[Array, "steps ..."], discount: Discount
) -> Float[Array, "steps ..."]:
    """Σₖ discountᵏ·values[t + k], up to the end of the episode or of the segment."""

    def back(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        tail = row[0] + discount * jnp.where(row[1], 0, later)
        return tail, tail

    last, unroll = jnp.zeros_like(values[0]), loop_unroll(len(values))
    return jax.lax.scan(back, last, (values, ended), reverse=True, unroll=unroll)[1]


def gae(
    rewards: Float[Array, "steps ..."],
    values: Float[Array, "steps+1 ..."],
    ended: Bool[Array, "steps ..."],
    discount: Discount,
    trace: float,
) -> Float[Array, "steps ..."]:
    """Aₜ = Σₖ (γλ)ᵏ·δₜ₊ₖ, with δₜ = rₜ + γ·Vₜ₊₁ − Vₜ (Schulman et al., 2016).

    A time limit is as final as any other end: totals stop there, and critics see the clock.
    """
    errors = rewards + discount * jnp.where(ended, 0, values[1:]) - values[:-1]
    return discounted_tails(errors, ended, discount * trace)
