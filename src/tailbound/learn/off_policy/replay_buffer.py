"""A ring buffer of the latest transitions, for methods that learn from old ones too."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray


class ReplayBuffer(NamedTuple):
    rows: Any
    """A pytree of arrays, with the same first axis."""
    cursor: Array
    held: Array

    @classmethod
    def init(cls, row: Any, capacity: int) -> "ReplayBuffer":
        rows = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), row)
        return cls(rows, jnp.int32(0), jnp.int32(0))

    def extended(self, rows: Any, wanted: Array) -> "ReplayBuffer":
        """Add those of `rows` that are `wanted`. Both start with the axes (steps, slots)."""
        capacity, wanted = len(jax.tree.leaves(self.rows)[0]), wanted.ravel()
        rank = jnp.cumsum(wanted, dtype=jnp.int32)
        kept = wanted & (rank > rank[-1] - capacity)
        places = jnp.where(kept, (self.cursor + rank - 1) % capacity, capacity)

        def written(old: Array, new: Array) -> Array:
            return old.at[places].set(new.reshape(len(places), *old.shape[1:]), mode="drop")

        return ReplayBuffer(
            jax.tree.map(written, self.rows, rows),
            (self.cursor + rank[-1]) % capacity,
            jnp.minimum(self.held + rank[-1], capacity),
        )

    def places(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Array:
        return jax.random.randint(key, shape, 0, jnp.maximum(self.held, 1))

    def at(self, places: Array) -> Any:
        return jax.tree.map(lambda x: x[places], self.rows)
