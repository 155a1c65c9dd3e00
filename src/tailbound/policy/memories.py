"""What a policy knows of its episode.

A memory names the `totals` that it follows, turns them into `size` inputs for the network, and
may leave itself a note of `note_size` numbers at each decision.
"""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.policy.backward import BackwardCritic, pair
from tailbound.policy.priced import Priced
from tailbound.risk.constraint import Constraint
from tailbound.risk.totals import RunningTotals, Total


class Nothing(eqx.Module):
    """A stationary policy."""

    @property
    def totals(self) -> tuple[Total, ...]:
        return ()

    @property
    def size(self) -> int:
        return 0

    @property
    def note_size(self) -> int:
        return 0

    def recall(self, so_far: RunningTotals, note: Array) -> Float[Array, "0"]:
        return jnp.zeros(0)

    def note(self, observation: Array, sample: Array) -> Float[Array, "0"]:
        return jnp.zeros(0)


class Budget(eqx.Module):
    """The time, and each total so far: as it is, and as a share of its limit."""

    constraints: tuple[Constraint, ...] = eqx.field(static=True)
    horizon: int = eqx.field(static=True)

    @property
    def totals(self) -> tuple[Total, ...]:
        return tuple(constraint.total for constraint in self.constraints)

    @property
    def size(self) -> int:
        return 1 + 2 * len(self.constraints)

    @property
    def note_size(self) -> int:
        return 0

    def recall(self, so_far: RunningTotals, note: Array) -> Float[Array, "*batch size"]:
        time = so_far.steps[..., None] / self.horizon
        if not self.constraints:
            return time
        limits = np.array([abs(constraint.threshold) for constraint in self.constraints])
        # The cap keeps the wild episodes of early training from blurring the region that matters.
        shares = jnp.clip(so_far.totals / np.maximum(limits, 1e-30), -2, 2)
        return jnp.concatenate([time, shares, so_far.totals], axis=-1)

    def note(self, observation: Array, sample: Array) -> Float[Array, "0"]:
        return jnp.zeros(0)


class HeadStart(Budget):
    """A `Budget` whose episodes start as if part of each limit were spent already."""

    withheld: Float[Array, " constraints"]

    def recall(self, so_far: RunningTotals, note: Array) -> Float[Array, "*batch size"]:
        signs = np.array([constraint.sign for constraint in self.constraints])
        return super().recall(so_far._replace(totals=so_far.totals + signs * self.withheld), note)


class QuantileLevel(eqx.Module):
    """ν, the quantile level of the cost so far, which is 1 at the start (RAC, Definition 2.1).

    The note is the backward critic's quantile function for the latest state and action. It is
    inverted at the next decision, once that action's cost is known.
    """

    constraint: Constraint = eqx.field(static=True)
    critic: BackwardCritic
    unit: Float[Array, ""]
    """The size of a typical total: the critic works in multiples of it."""

    @property
    def totals(self) -> tuple[Total, ...]:
        return (self.constraint.total,)

    @property
    def size(self) -> int:
        return 1

    @property
    def note_size(self) -> int:
        return self.critic.curve_size

    def recall(self, so_far: RunningTotals, note: Array) -> Float[Array, "1"]:
        level = self.critic.level(note, self.constraint.sign * so_far.totals[0] / self.unit)
        return jnp.where(so_far.steps == 0, 1.0, level)[None]

    def note(self, observation: Array, sample: Array) -> Float[Array, " note"]:
        return self.critic.curve(pair(observation, sample))


Memory = Nothing | Budget | QuantileLevel | Priced
