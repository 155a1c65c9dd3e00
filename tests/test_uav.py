import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import tailbound as tb
from tailbound.envs.tasks.physics import quadrotor
from tailbound.envs.tasks.uav import CYLINDERS, START, UAV
from tailbound.learn.off_policy.barrier import Barrier

ROTORS = np.array([[0.5, 0, 0], [0, -0.5, 0], [-0.5, 0, 0], [0, 0.5, 0]])
UP = np.array([0, 0, 1.0])


def newton_euler(_, y, thrusts):
    """With a rotation matrix, and torques from where the rotors sit."""
    velocity, attitude, spin = y[3:6], y[6:15].reshape(3, 3), y[15:]
    torque = np.cross(ROTORS, thrusts[:, None] * UP).sum(0) + 0.01 * thrusts @ [1, -1, 1, -1] * UP
    turning = attitude @ np.cross(np.eye(3), spin)
    return np.hstack([velocity, attitude @ UP * thrusts.sum() - 10 * UP, turning.ravel(), torque])


@pytest.mark.parametrize("seed", range(3))
def test_the_quadrotor_converges_to_newton_and_euler(seed):
    rng = np.random.default_rng(seed)
    (place, velocity, spin), thrusts = rng.normal(size=(3, 3)), rng.uniform(0, 10, 4)
    attitude = Rotation.from_quat(rng.normal(size=4))
    start = np.hstack([place, velocity, attitude.as_matrix().ravel(), spin])
    exact = solve_ivp(newton_euler, (0, 1), start, args=(thrusts,), rtol=1e-9, atol=1e-9).y[:, -1]
    state = jnp.hstack([place, velocity, np.roll(attitude.as_quat(), 1), spin])
    ours = np.array(
        jax.lax.fori_loop(0, 4000, lambda _, s: quadrotor.fly(s, thrusts, 1 / 4000), state)
    )
    matrix = Rotation.from_quat(np.roll(ours[6:10], -1)).as_matrix().ravel()
    np.testing.assert_allclose(np.hstack([ours[:6], matrix, ours[10:]]), exact, atol=0.01)


def test_hovering_drifts_by_the_noise_alone():
    keys = jax.random.split(jax.random.key(0), (2, 4000))
    before = jax.vmap(UAV().reset)(keys[0])
    step = jax.vmap(UAV().step, (0, None, 0))(before, jnp.full(4, 2.5), keys[1])
    assert np.linalg.norm(before[:, :3] - START, axis=1) == pytest.approx(0.1, abs=1e-5)
    deviations = np.repeat([0.1, 0.05, 0], [3, 3, 7]) * 0.05**0.5
    assert np.sqrt(np.mean((step.state - before) ** 2, axis=0)) == pytest.approx(
        deviations, rel=0.05
    )
    assert step.reward.mean() == pytest.approx(-(181**0.5) / 10, rel=1e-3)


@pytest.mark.slow
def test_the_unsafe_set_is_what_costs_and_blocks_the_straight_line():
    env, keys = UAV(), jax.random.split(jax.random.key(0), 300)
    costs = jax.vmap(lambda state, key: env.step(state, jnp.full(4, 2.5), key).info["cost"])
    start = env.reset(keys[0])
    unsafe = jax.vmap(env.sample_unsafe, (0, None))(keys, start)
    assert np.linalg.norm(unsafe[:, None, :2] - CYLINDERS, axis=-1).min(axis=1).max() <= 1
    assert (unsafe[:, 2:] == start[2:]).all() and costs(unsafe, keys).mean() > 0.95
    line = np.tile(start, (300, 1))
    line[:, :3] = np.linspace(START, 0 * START, 300)
    assert costs(line, keys).mean() == pytest.approx(2 / 10, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "least", "most"), [("ppo", 0.9, 1), ("gsbf", 0, 0.05), ("tail-ppo", 0, 0)]
)
def test_who_flies_through_a_cylinder_on_the_way_to_the_goal(algo, least, most):
    verdict = tb.train("uav", algo=algo, quiet=True).verdict
    assert least <= np.mean(verdict.totals["cost"] > 0) <= most
    assert verdict.mean_return > -50  # hovering gets -135


def test_the_barriers_bound_counts_flights_that_are_unsafe_at_different_times():
    wall = Barrier(lambda states: 40 * states - 20, lambda states: states)
    flights = np.eye(21, 40, k=-1)[..., None]  # half of them enter the set, each for one step
    assert wall.chance_bound(flights, np.ones((5, 1))) == pytest.approx(0.5, abs=1e-4)
