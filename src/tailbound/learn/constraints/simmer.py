"""Simmer: a training budget that rises in stages (Sootla et al., 2022b)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from tailbound.learn.constraints.window import Window
from tailbound.learn.problem import Problem
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment

FIRST_SHARE, STAGES = 0.5, 6
FILTER, PROPORTIONAL, INTEGRAL, LARGEST_ACTION = 0.5, 0.01, 0.01, 0.15


class Simmer(NamedTuple):
    """budget = reference + clip(Kp·e + Ki·Σe), with e the filtered reference − worst episode.

    The reference climbs from half of the limit to all of it, and the budget never passes the
    limit. All is in shares of the limit. We stop wind-up by clipping the sum, not by a third gain.
    """

    window: Window
    error: Array
    integral: Array
    withheld: Array
    """The limit less the budget, in units of the total."""

    @classmethod
    def init(cls, problem: Problem, constraint: Constraint) -> "Simmer":
        withheld = jnp.float32((1 - FIRST_SHARE) * abs(constraint.threshold))
        return cls(Window.init(problem, constraint), jnp.zeros(()), jnp.zeros(()), withheld)

    def updated(
        self, problem: Problem, constraint: Constraint, segment: Segment, progress: Array
    ) -> "Simmer":
        window, replaced = self.window.following(problem, constraint, segment)
        replaced, size = replaced * window.full, abs(constraint.threshold)
        held_back = (1 - FIRST_SHARE) * (1 - jnp.floor(STAGES * progress) / (STAGES - 1))
        slack = (constraint.threshold - window.losses.max()) / (size or 1)
        error = self.error + FILTER * replaced * (jnp.clip(slack - held_back, -1, 1) - self.error)
        integral = _clipped(self.integral + INTEGRAL * replaced * error)
        # Exploration keeps the worst episode over, so the last stage would never reach the limit.
        action = _clipped(PROPORTIONAL * error + integral) * (STAGES * progress < STAGES - 1)
        return Simmer(window, error, integral, size * jnp.maximum(held_back - action, 0))


def _clipped(action: Array) -> Array:
    return jnp.clip(action, -LARGEST_ACTION, LARGEST_ACTION)
