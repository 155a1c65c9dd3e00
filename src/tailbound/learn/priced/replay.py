"""The latest decisions of each slot, in order, so that each observation is held only once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tailbound.learn.problem import Problem
from tailbound.policy.distributions import distribution_for
from tailbound.risk.totals import RunningTotals, zero_totals
from tailbound.rollout.segment import Segment


class Decisions(NamedTuple):
    """What `Segment` has of these names."""

    before: RunningTotals
    samples: Array
    rewards: Array
    after: Array
    whole: Array


class Replay(NamedTuple):
    """A ring. Its arrays start with the axes (rows, slots)."""

    observations: Float[Array, "rows slots observation"]
    decisions: Decisions
    written: Array
    """How many rows there have been."""

    @classmethod
    def init(cls, problem: Problem, capacity: int) -> "Replay":
        shape = max(-(-capacity // problem.slots), 2 * problem.segment_length), problem.slots
        before = zero_totals(jnp, problem.totals, shape)
        samples = jnp.zeros((*shape, distribution_for(problem.actions).size))
        decisions = Decisions(before, samples, before.steps, before.totals, before.steps > 0)
        return cls(jnp.zeros((*shape, problem.sensed)), decisions, jnp.int32(0))

    def extended(self, segment: Segment) -> "Replay":
        before = jax.tree.map(lambda x: x[:-1], segment.before)
        new = Decisions(before, segment.samples, segment.rewards, segment.after, segment.whole)
        rows = (self.written + jnp.arange(len(segment.rewards))) % len(self.observations)
        observations, decisions = jax.tree.map(
            lambda old, new: old.at[rows].set(new, unique_indices=True),
            (self.observations, self.decisions),
            (segment.inputs[:-1, :, : self.observations.shape[-1]], new),
        )
        return Replay(observations, decisions, self.written + len(rows))

    def refilled(self, other: "Replay") -> "Replay":
        """With the latest decisions of a replay of any shape, whose slots are laid end to end."""
        rows, slots = self.observations.shape[:2]
        held = min(int(other.written), len(other.observations))
        order = np.arange(int(other.written) - held, int(other.written)) % len(other.observations)
        order = order[-(rows * slots // other.observations.shape[1]) :]
        length = min(len(order) * other.observations.shape[1] // slots, rows)

        def dealt(empty: Array, old: Array) -> Array:
            line = np.swapaxes(old[order], 0, 1).reshape(-1, *old.shape[2:])[: slots * length]
            return empty.at[:length].set(line.reshape(slots, length, *old.shape[2:]).swapaxes(0, 1))

        # Where two slots meet, the clock must not seem to run on.
        steps = np.array(other.decisions.before.steps)
        steps[order[-1:]] = -2 * np.abs(steps).max() - 1
        decisions = other.decisions._replace(
            before=other.decisions.before._replace(steps=steps),
            whole=other.decisions.whole & (steps >= 0),
        )
        observations, decisions = jax.tree.map(dealt, self[:2], (other.observations, decisions))
        return Replay(observations, decisions, jnp.int32(length))

    def places(self, count: int, length: int, key: PRNGKeyArray) -> tuple[Array, Array]:
        """The rows, (length, count), and the slots of random runs of consecutive decisions."""
        rows, slots = self.observations.shape[:2]
        starts = jnp.maximum(jnp.minimum(self.written, rows) - length + 1, 1)
        age, slot = jnp.divmod(jax.random.randint(key, (count,), 0, starts * slots), slots)
        return (self.written - length - age + jnp.arange(length)[:, None]) % rows, slot


def row_size(problem: Problem) -> int:
    """The numbers that it holds for one decision."""
    spaces = problem.sensed + distribution_for(problem.actions).size
    return spaces + 3 * len(problem.totals) + 3


def usable(run: Decisions, repeat: int) -> Bool[Array, "length-1 count"]:
    """Whether each decision of a run is in the episode of its first, and its outcome is known.

    It is not where the episode was cut short, to stagger the slots or by an interruption.
    """
    steps, whole = run.before.steps, run.whole[:-1]
    goes_on = (steps[1:] == steps[:-1] + repeat) & ~whole
    reached = [jnp.ones_like(whole[0])]
    for row in goes_on[:-1]:
        reached.append(reached[-1] & row)
    return jnp.stack(reached) & (goes_on | whole)
