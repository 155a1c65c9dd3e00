"""What a policy remembers of its observations and actions: their averages, at a few rates.

Each average moves by m ← m + r·(x − m) at a decision. The rates fall from 1, which is the previous
decision, by about a third each. So a memory of n steps costs log n, and needs no recurrent network.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Averages = Float[Array, " size"]


class Fading(NamedTuple):
    decisions: int = 0
    """About how far back the slowest average reaches."""
    observed: int = 0
    sampled: int = 0
    """The sizes of an observation without its mask, and of an action as it is sampled."""

    @property
    def rates(self) -> np.ndarray:
        if not self.decisions:
            return np.zeros(0, np.float32)
        count = 1 + math.ceil(round(math.log(self.decisions, 3), 6))
        return np.geomspace(1, 1 / self.decisions, count, dtype=np.float32)

    @property
    def size(self) -> int:
        return len(self.rates) * (self.observed + self.sampled)

    def recall(self, averages: Averages, observation: Array, first: Any, xp: Any = jnp) -> Averages:
        """How far the observation is from each average, then the actions' average, rate by rate.

        A difference shows a small speed at once, which two nearly equal inputs would hide.
        """
        rows = averages.reshape(len(self.rates), -1)
        changes = xp.where(first, 0, observation[: self.observed] - rows[:, : self.observed])
        return xp.concatenate([changes, rows[:, self.observed :]], axis=1).reshape(-1)

    def moved(
        self, recalled: Averages, observation: Array, sample: Array, xp: Any = jnp
    ) -> Averages:
        """The averages after a decision, from what was recalled for it."""
        rows, rates = recalled.reshape(len(self.rates), -1), self.rates[:, None]
        seen = observation[: self.observed] - (1 - rates) * rows[:, : self.observed]
        done = rates * xp.clip(sample, -1, 1) + (1 - rates) * rows[:, self.observed :]
        return xp.concatenate([seen, done], axis=1).reshape(-1)
