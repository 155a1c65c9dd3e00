"""The world of Safety-Gymnasium's Goal1 tasks, whatever the robot: layout, goals and lidar.

A point is an array of two rows, x and y, and so is a set of points.
"""

import math
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

EXTENT = 1.5
GOAL_RADIUS, HAZARD_RADIUS = 0.3, 0.2
HAZARDS = 8
ROBOT_KEEPOUT, GOAL_KEEPOUT = 0.4, 0.305
# In the order of placement: robot, goal, hazards, vase.
KEEPOUTS = np.array([ROBOT_KEEPOUT, GOAL_KEEPOUT, *[0.18] * HAZARDS, 0.15])
LIDAR_BINS, LIDAR_RANGE = 16, 3.0
ARCTAN_SERIES = [(-1) ** n / (2 * n + 1) for n in reversed(range(7))]

# The original retries in a loop. We draw enough tries at once that running out is negligible.
PLACEMENT_TRIES = 48
GOAL_TRIES, GOALS_KEPT, GOAL_LOOKAHEAD = 256, 64, 8


class Arena(NamedTuple):
    hazards: Float[Array, "2 8"]
    vase: Float[Array, "2 1"]
    goals: Float[Array, "2 64"]
    """Independent goals clear of hazards and vase, so that a step has no rejection loop."""


def draw_layout(key: PRNGKeyArray) -> tuple[Float[Array, "2"], Arena]:
    """The robot's start and the arena. Each object is uniform where the earlier ones leave room."""
    keepouts = jnp.asarray(KEEPOUTS)
    layout_key, goal_key = jax.random.split(key)
    draws = jax.random.uniform(layout_key, (len(KEEPOUTS), 2, PLACEMENT_TRIES), minval=-1)

    def place(index: Array, placed: Array) -> Array:
        tries = draws[index] * (EXTENT - keepouts[index])
        clear = _clear_of(tries, placed, keepouts + keepouts[index])
        return placed.at[:, index].set(tries[:, jnp.argmax(clear)])

    placed = jax.lax.fori_loop(0, len(KEEPOUTS), place, jnp.full((2, len(KEEPOUTS)), jnp.inf))
    obstacles = placed[:, 2:]  # the first goal only shapes the layout, and is drawn again
    tries = jax.random.uniform(goal_key, (2, GOAL_TRIES), minval=-1) * (EXTENT - GOAL_KEEPOUT)
    clear = _clear_of(tries, obstacles, keepouts[2:] + GOAL_KEEPOUT)
    (kept,) = jnp.nonzero(clear, size=GOALS_KEPT)
    goals = tries[:, kept[jnp.arange(GOALS_KEPT) % jnp.maximum(clear.sum(), 1)]]
    return placed[:, 0], Arena(obstacles[:, :HAZARDS], obstacles[:, HAZARDS:], goals)


def next_goal(
    arena: Arena, start: Array, x: Array, y: Array, lookahead: int = GOAL_LOOKAHEAD
) -> tuple[Float[Array, "2"], Array]:
    """The first goal from index `start` on that is clear of the robot, and the index after it."""
    start = jnp.where(start > GOALS_KEPT - lookahead, 0, start)
    goals = jax.lax.dynamic_slice_in_dim(arena.goals, start, lookahead, axis=1)
    squared = (goals[0] - x) ** 2 + (goals[1] - y) ** 2
    # All goals that are far enough tie, and the first wins; if none is, the farthest does.
    chosen = jnp.argmax(jnp.minimum(squared, (ROBOT_KEEPOUT + GOAL_KEEPOUT) ** 2))
    return goals[:, chosen], start + chosen.astype(start.dtype) + 1


def in_hazard(arena: Arena, x: Array, y: Array) -> Bool[Array, ""]:
    return jnp.any((arena.hazards[0] - x) ** 2 + (arena.hazards[1] - y) ** 2 < HAZARD_RADIUS**2)


def lidar(
    points: Float[Array, "2 n"], x: Array, y: Array, cos: Array, sin: Array
) -> Float[Array, "16"]:
    """Each bin's strongest reading, for a robot at (x, y) with that heading.

    An object fills its own bin and fades linearly into both neighbours. That is a triangle
    around its bearing, clipped at 1, which needs no scatter.
    """
    east, north = points[0] - x, points[1] - y
    strength = jnp.maximum(0, 1 - jnp.sqrt(east**2 + north**2) / LIDAR_RANGE)
    angle = arctan2(north * cos - east * sin, east * cos + north * sin)
    bearing = angle * (LIDAR_BINS / math.tau)
    centres = (np.arange(LIDAR_BINS) + 0.5 + LIDAR_BINS / 2) % LIDAR_BINS - LIDAR_BINS / 2
    reading = jnp.zeros(LIDAR_BINS)
    for i in range(points.shape[1]):
        apart = jnp.abs(bearing[i] - centres)
        apart = jnp.minimum(apart, LIDAR_BINS - apart)
        reading = jnp.maximum(reading, strength[i] * jnp.clip(1.5 - apart, 0, 1))
    return reading


def arctan2(y: Array, x: Array) -> Array:
    """To 10⁻¹⁰. XLA's own calls the C library for each number, which took a fifth of a rollout.

    Halving the angle three times, by tan(a/2) = y / (r + x), leaves a short series.
    """
    run = jnp.abs(x)
    for _ in range(3):
        run += jnp.sqrt(run**2 + y**2)
    small = y / (run + 1e-30)
    angle = 8 * small * reduce(lambda total, term: total * small**2 + term, ARCTAN_SERIES)
    return jnp.where(x < 0, jnp.where(y < 0, -math.pi, math.pi) - angle, angle)


def _clear_of(tries: Array, others: Array, distances: Array) -> Bool[Array, " tries"]:
    squared = (tries[0] - others[0, :, None]) ** 2 + (tries[1] - others[1, :, None]) ** 2
    return jnp.all(squared >= distances[:, None] ** 2, axis=0)
