"""The twin against steps recorded from safety-gymnasium 1.0.0 by benchmarks/record_point_goal.py.

Each step starts from the real state, because the turn servo is chaotic. It also magnifies float32
rounding into the accelerometer, so the float64 case is the test of the equations.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from tailbound.envs.tasks.physics import arena
from tailbound.envs.tasks.physics.goal1 import GoalState
from tailbound.envs.tasks.physics.point_robot import Robot
from tailbound.envs.tasks.point_goal import PointGoal

REAL = dict(np.load(Path(__file__).parent / "data" / "point_goal.npz"))
ENV = PointGoal()


def robot_from(row):
    x, y, heading, vx, vy, spin = row
    cos, sin = jnp.cos(heading), jnp.sin(heading)
    return Robot(x, y, cos, sin, vx * cos + vy * sin, vy * cos - vx * sin, spin)


def twin_step(real):
    # The real simulator's next goal is the only one on offer.
    layout = arena.Arena(real["hazards"].T, real["vase"].T, jnp.tile(real["goal"][:, None], 64))
    state = GoalState(
        robot_from(real["robot_before"]), jnp.zeros(2), real["goal_before"], jnp.int32(0), layout
    )
    step = ENV.step(state, real["action"], jax.random.key(0))
    return step, ENV.observe(step.state), robot_from(real["robot"])


@pytest.mark.parametrize(
    ("float64", "state_error", "sensor_error"), [(True, 1e-8, 1e-7), (False, 1e-3, 5e-2)]
)
def test_every_recorded_step_matches(float64, state_error, sensor_error):
    with jax.enable_x64(float64):
        step, observation, robot = jax.device_get(jax.jit(jax.vmap(twin_step))(REAL))
    np.testing.assert_allclose(step.state.robot, robot, atol=state_error, rtol=0)
    np.testing.assert_allclose(
        observation[:, :12], REAL["observation"][:, :12], atol=sensor_error, rtol=0
    )
    np.testing.assert_allclose(
        observation[:, 12:], REAL["observation"][:, 12:], atol=state_error, rtol=0
    )
    np.testing.assert_allclose(step.reward, REAL["reward"], atol=state_error, rtol=0)
    np.testing.assert_array_equal(step.info["cost"], REAL["cost"])


def test_the_recording_has_goals_hazards_and_unsaturated_motors():
    assert (REAL["reward"] > 0.5).sum() >= 10
    assert REAL["cost"].sum() >= 20
    assert (np.abs(REAL["action"][:, 0]) < 0.05).sum() >= 20


def rejection_layout(rng):
    """Robot, hazards, vase and final goal, by the real simulator's rule, one draw at a time."""

    def place(keepout, others):
        while True:
            point = rng.uniform(keepout - 1.5, 1.5 - keepout, 2)
            if all(np.hypot(*(point - other)) >= keepout + k for other, k in others):
                return point, keepout

    placed = []
    for keepout in (0.4, 0.305, *[0.18] * 8, 0.15):
        placed.append(place(keepout, placed))
    del placed[1]
    return [point for point, _ in (*placed, place(0.305, placed))]


def test_layouts_follow_the_real_rule():
    states = jax.jit(jax.vmap(ENV.reset))(jax.random.split(jax.random.key(0), 1500))
    robot = np.stack([states.robot.x, states.robot.y], axis=1)[..., None]
    ours = np.concatenate(
        [robot, states.arena.hazards, states.arena.vase, states.goal[..., None]], axis=2
    ).swapaxes(1, 2)
    rng = np.random.default_rng(0)
    theirs = np.array([rejection_layout(rng) for _ in range(1500)])
    for i, j, least in [(0, 10, 0.705), (0, 1, 0.58), (1, 8, 0.36), (8, 10, 0.485), (9, 10, 0.455)]:
        a, b = (np.linalg.norm(x[:, i] - x[:, j], axis=1) for x in (ours, theirs))
        assert a.min() >= least - 1e-6
        assert stats.ks_2samp(a, b).pvalue > 0.001
