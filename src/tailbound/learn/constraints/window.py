"""The losses of the latest whole episodes, from which training measures its risk."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tailbound.learn.problem import Problem
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import rank_weights
from tailbound.rollout.segment import Segment

TOLERANCE = 1e-5  # wider than the verdict's, as these totals are summed in float32
USUAL_SIZE, SMALLEST_SIZE = 256, 16
IN_TAIL = 25
FEWEST_TURNOVERS = 150


class Window(NamedTuple):
    losses: Float[Array, " size"]
    cursor: Array
    full: Array

    @classmethod
    def init(cls, problem: Problem, constraint: Constraint) -> "Window":
        return cls.empty(window_size(problem, constraint))

    @classmethod
    def empty(cls, size: int) -> "Window":
        return cls(jnp.zeros(size), jnp.int32(0), jnp.bool(False))

    def pushed(
        self, losses: Float[Array, " n"], whole: Bool[Array, " n"], least: int = 0
    ) -> tuple["Window", Array]:
        """The window with the whole episodes added, and w, the share of it that they replaced.

        Fewer episodes than `least` take several places each, so that the window keeps up when
        episodes last far longer than was planned for.
        """
        size, rank = len(self.losses), jnp.cumsum(whole, dtype=jnp.int32)
        episodes = rank[-1]
        added = jnp.clip(least, episodes, episodes * max(size // SMALLEST_SIZE, 1))
        # How many places before the last newly written one each place is.
        age = (self.cursor + added - 1 - jnp.arange(size)) % size
        newest = episodes - jnp.floor(age * (episodes / jnp.maximum(added, 1))).astype(int)
        window = Window(
            jnp.where(age < added, losses[jnp.searchsorted(rank, newest)], self.losses),
            (self.cursor + added) % size,
            self.full | (self.cursor + added >= size),
        )
        return window, jnp.minimum(added / size, 1)

    def following(
        self, problem: Problem, constraint: Constraint, segment: Segment
    ) -> tuple["Window", Array]:
        least = int(len(self.losses) * min(FEWEST_TURNOVERS / 2 / problem.iterations, 1))
        losses = losses_of(problem, constraint, segment.after)
        return self.pushed(losses.ravel(), segment.whole.ravel(), least)

    def risk(self, constraint: Constraint) -> Array:
        """The risk, in the units of `Constraint.allowed`."""
        weights = rank_weights(constraint.distortion, np.ones(len(self.losses)))
        return jnp.sort(constraint.scores(self.losses)) @ weights


def losses_of(problem: Problem, constraint: Constraint, totals: Array) -> Array:
    return constraint.losses(totals[..., problem.column(constraint)], jnp, TOLERANCE)


def step_losses(problem: Problem, constraint: Constraint, segment: Segment) -> tuple[Array, Array]:
    """The loss so far, before and after each decision."""
    before = losses_of(problem, constraint, segment.before.totals[:-1])
    return before, losses_of(problem, constraint, segment.after)


def window_size(problem: Problem, constraint: Constraint) -> int:
    """Enough episodes to see the tail, unless the multiplier would then hardly ever move."""
    wanted = max(USUAL_SIZE, IN_TAIL / constraint.tail_share, problem.episodes_per_iteration)
    affordable = problem.episodes_per_iteration * problem.iterations / FEWEST_TURNOVERS
    return math.ceil(min(wanted, max(affordable, SMALLEST_SIZE)))
