"""The sizes of rewards and losses, which keep a task's own units out of learning."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailbound.learn.constraints.window import losses_of
from tailbound.learn.priced.charges import follows_steps
from tailbound.learn.priced.critic import LARGEST
from tailbound.learn.problem import Problem
from tailbound.risk.constraint import Objective
from tailbound.rollout.segment import Segment

FORGETTING = 30
"""Averages span about the last 1/30 of a run at its start, and more as it settles. An untrained
policy's disasters would otherwise dwarf, for good, all that a trained one has to tell apart."""


class Average(NamedTuple):
    weight: Array
    value: Array

    @classmethod
    def init(cls, size: int) -> "Average":
        return cls(jnp.zeros(size), jnp.zeros(size))

    def updated(
        self, values: Float[Array, "steps slots size"], kept: Array, weights: Any = 1.0
    ) -> "Average":
        weights = jnp.broadcast_to(weights, values.shape)
        weight = kept * self.weight + weights.sum((0, 1))
        shift = jnp.sum(weights * (values - self.value), (0, 1)) / jnp.maximum(weight, 1e-30)
        return Average(weight, self.value + shift)


class Scales(NamedTuple):
    """Averages over the latest part of training."""

    drift: Average
    """The reward of a decision, and the decisions that it stands for: see `baseline`."""
    sums: Float[Array, "slots streams"]
    """Each stream's discounted sum so far."""
    squared_sums: Average
    squared_steps: Average
    """Only steps at which a loss has changed count."""
    largest: Float[Array, " streams"]
    """The largest change in one decision."""
    losses: Average
    """The losses of whole episodes."""
    variances: Average

    @classmethod
    def init(cls, problem: Problem) -> "Scales":
        costs = len(problem.constraints)
        sums, largest = jnp.zeros((problem.slots, 1 + costs)), jnp.zeros(1 + costs)
        averages = [Average.init(costs)] * 3
        return cls(
            Average.init(2), sums, Average.init(1 + costs), averages[0], largest, *averages[1:]
        )

    def updated(
        self, problem: Problem, segment: Segment, discount: float, progress: Array
    ) -> "Scales":
        kept = jnp.exp(-FORGETTING * (1 - progress) / problem.iterations)
        ahead = _decisions_ahead(problem, segment.before.steps[:-1], discount)
        share = jnp.where(segment.whole, ahead, 1)
        this = self._replace(
            drift=self.drift.updated(jnp.stack([segment.rewards, share], -1), kept)
        )
        after = _losses(problem, segment.after)
        changes = after - _losses(problem, segment.before.totals[:-1])
        steps = jnp.concatenate([(segment.rewards - this._rate * share)[..., None], changes], -1)

        def forward(sums: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            sums = discount * sums + row[0]
            return sums * ~row[1][:, None], sums

        last, sums = jax.lax.scan(forward, self.sums, (steps, segment.ended))
        losses = self.losses.updated(after, kept, whole := segment.whole[..., None])
        return Scales(
            this.drift,
            last,
            self.squared_sums.updated(sums**2, kept),
            self.squared_steps.updated(changes**2, kept, changes != 0),
            jnp.maximum(self.largest, jnp.abs(steps).max((0, 1))),
            losses,
            self.variances.updated((after - losses.value) ** 2, kept, whole),
        )

    def baseline(self, problem: Problem, steps: Array, discount: float) -> Array:
        """The reward to come at the average rate. The critic learns only what differs from it.

        It is a potential (Ng et al., 1999), so it changes no policy's rank. Without it, the fixed
        costs of running a plant would take up the precision that the choice of action needs.
        """
        return self._rate * _decisions_ahead(problem, steps, discount)

    def units(self, problem: Problem) -> Float[Array, " streams"]:
        """The size of each stream's values. One decision can never take a value past the bins."""
        kinds = [c.total.kind for c in problem.constraints]
        stepwise = np.array([True, *map(follows_steps, problem.constraints)])
        spreads = jnp.concatenate([jnp.zeros(1), self.variances.value])
        sizes = jnp.sqrt(jnp.where(stepwise, self.squared_sums.value, spreads))
        steps = self.largest * np.array([True, *(kind in ("sum", "any") for kind in kinds)])
        return _or_one(jnp.maximum(sizes, 1.5 * steps / LARGEST))

    def spans_and_grains(self, problem: Problem) -> tuple[Array, Array]:
        sums = np.array([c.total.kind in ("sum", "any") for c in problem.constraints], bool)
        spreads = _or_one(jnp.sqrt(self.variances.value))
        grains = jnp.where(sums, _or_one(jnp.sqrt(self.squared_steps.value)), spreads / 2)
        limits = np.abs([c.threshold for c in problem.constraints])
        free = np.array([isinstance(c, Objective) for c in problem.constraints], bool)
        usual = free * jnp.maximum(jnp.abs(self.losses.value), 2 * spreads)
        return jnp.maximum(jnp.maximum(limits * sums, usual), 4 * grains), grains

    @property
    def _rate(self) -> Array:
        return self.drift.value[0] / _or_one(self.drift.value[1])


def _decisions_ahead(problem: Problem, steps: Array, discount: float) -> Array:
    """Their discounted number, were the episode to last as long as it can."""
    left = jnp.maximum(problem.decisions - steps / problem.repeat, 1)
    left = left if problem.bounded else jnp.full_like(left, problem.decisions)
    return left if discount == 1 else (1 - discount**left) / (1 - discount)


def _losses(problem: Problem, totals: Array) -> Float[Array, "*batch constraints"]:
    columns = [losses_of(problem, c, totals)[..., None] for c in problem.constraints]
    return jnp.concatenate([totals[..., :0], *columns], axis=-1)


def _or_one(sizes: Array) -> Array:
    return jnp.where(sizes > 0, sizes, 1)
