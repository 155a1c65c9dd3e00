"""The twin against motion recorded from safety-gymnasium 1.0.0 by benchmarks/record_car_goal.py."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tailbound.envs.tasks.car_goal import CarGoal
from tailbound.envs.tasks.physics import arena, car_robot
from tailbound.envs.tasks.physics.car_robot import Car
from tailbound.envs.tasks.physics.goal1 import GoalState
from tailbound.policy.normaliser import Normaliser

REAL = dict(np.load(Path(__file__).parent / "data" / "car_goal.npz"))
FITTED, HELD_OUT = REAL["motion"][:8], REAL["motion"][8:]
SECOND = 25


def car_from(row):
    x, y, heading, *velocity = row[2:]
    return Car(x, y, jnp.cos(heading), jnp.sin(heading), *velocity, jnp.ones(2))


def test_the_constants_are_the_least_squares_fit():
    before, after = FITTED[:, :-1].reshape(-1, 8).T, FITTED[:, 1:].reshape(-1, 8).T
    even, odd = car_robot.terms(*before[5:], after[:2])
    shipped = car_robot.FORWARD, car_robot.SIDEWAYS, car_robot.SPIN
    for i, terms in enumerate(map(np.transpose, (even, odd, odd))):
        weights = np.linalg.lstsq(terms, after[5 + i])[0]
        assert shipped[i] == pytest.approx(weights, abs=1e-3)
        assert car_robot.SCATTER[i] == pytest.approx(
            np.std(after[5 + i] - terms @ weights), abs=1e-3
        )


def test_a_second_of_held_out_motion_is_predicted():
    def drive(car, row):
        return car_robot.drive(car, row[0][:2], row[1]), None

    def ends(rows):
        keys = jax.random.split(jax.random.key(0), (16, SECOND - 1))
        cars = jax.vmap(lambda k: jax.lax.scan(drive, car_from(rows[0]), (rows[1:], k))[0])(keys)
        return (cars.x + 1j * cars.y).mean(), (cars.cos + 1j * cars.sin).mean()

    pieces = HELD_OUT.reshape(-1, SECOND, 8)
    place, heading = jax.jit(jax.vmap(ends))(pieces)
    start, end = (row[:, 2] + 1j * row[:, 3] for row in (pieces[:, 0], pieces[:, -1]))
    turn_error = np.abs(np.angle(heading * np.exp(-1j * pieces[:, -1, 4])))
    assert np.abs(place - end).mean() < 0.2 * np.abs(end - start).mean()
    assert turn_error.mean() < 0.1


def test_the_sensors_that_vary_in_the_twin_read_as_the_real_ones():
    def observe(row, places):
        layout = arena.Arena(places[1:9].T, places[9:].T, jnp.zeros((2, 64)))
        return CarGoal().observe(GoalState(car_from(row), row[:2], places[0], 0, layout))

    twin = jax.jit(jax.vmap(observe))(REAL["motion"][:, ::40].reshape(-1, 8), REAL["places"])
    used = np.asarray(Normaliser.init(72).updated(twin[None]).scale) > 0
    assert np.flatnonzero(used[:24]).tolist() == [3, 4, 8, 9, 10]
    errors = np.abs(twin - REAL["observations"])[:, used]
    assert errors.mean() < 0.001  # not 0, as the real car tilts
    assert np.quantile(errors, 0.999) < 0.03
