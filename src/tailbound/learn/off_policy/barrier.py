"""A stochastic barrier function: B is near 0 at the start, 1 on the unsafe set, and does not rise.

If it truly never rose on average, B(initial) would bound the chance of ever being unsafe (Kushner,
1967; Prajna et al., 2007). A learned one does rise, so we give

    P(unsafe) ≤ E[maxₜ B(xₜ)] / min B(unsafe),

which holds for any B, by Markov's inequality. We can take the minimum only over samples,
and the rollouts are a model's, so it is an estimate.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import softplus
from jaxtyping import Array, Float

from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser

Rollouts = Float[Array, "decisions+1 batch state"]

BACKGROUND = 0.1


class Barrier(NamedTuple):
    network: Network
    units: Normaliser

    def logit(self, states: Array) -> Array:
        return self.network(self.units(states))[..., 0]

    def loss(self, rollouts: Rollouts, unsafe: Array, background: Array) -> Array:
        """B(initial) + (1 − B(unsafe)) + rises, as log losses, which never go flat.

        GSBF's loss has no `background`, on which B is weakly held down. Without it B is high
        everywhere but along the present rollouts, and so shows no way round anything.
        """
        initial, inside, elsewhere = map(self.logit, (rollouts[0], unsafe, background))
        low = softplus(initial).mean() + BACKGROUND * softplus(elsewhere).mean()
        return softplus(-inside).mean() + low + BACKGROUND**2 * self.rises(rollouts)

    def rises(self, rollouts: Rollouts) -> Array:
        """Σₜ (ΔB)⁺ of a mean rollout, on the scale −log(1 − B), which is B where that is low."""
        return jax.nn.relu(jnp.diff(softplus(self.logit(rollouts)), axis=0)).sum(axis=0).mean()

    def chance_bound(self, rollouts: Rollouts, unsafe: Array) -> Array:
        along, inside = (jax.nn.sigmoid(self.logit(states)) for states in (rollouts, unsafe))
        return jnp.minimum(along.max(axis=0) / inside.min(), 1).mean()
