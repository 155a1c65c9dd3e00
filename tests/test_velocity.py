import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tailbound.envs.tasks import velocity

RECORDED = dict(np.load(Path(__file__).parent / "data" / "velocity.npz"))
"""Steps of the real Safety-Gymnasium, from benchmarks/record_velocity.py."""


@pytest.mark.parametrize(
    ("name", "limit", "axes"),
    [
        ("Ant", 2.6222, 2),
        ("HalfCheetah", 3.2096, 1),
        ("Hopper", 0.7402, 1),
        ("Swimmer", 0.2282, 1),
        ("Walker2d", 2.3415, 1),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_robot_is_gymnasiums_v4_with_a_cost_on_its_displacement(name, limit, axes):
    ours, v4 = gym.make(f"tailbound/{name.lower()}-velocity-v0"), gym.make(f"{name}-v4")
    v4.unwrapped.model.geom_margin[:] = ours.unwrapped.model.geom_margin  # the recordings hold it
    rng, costs = np.random.default_rng(0), []
    for seed in range(40):
        push, action = (
            rng.uniform(-2 * limit, 2 * limit, axes),
            rng.uniform(-1, 1, v4.action_space.shape),
        )
        for env in (ours, v4):
            env.reset(seed=seed)
            env.unwrapped.data.qvel[:axes] = push
        (seen, reward, *_, info), (same, same_reward, *_, plain) = (
            ours.step(action),
            v4.step(action),
        )
        assert seen == pytest.approx(same) and reward == pytest.approx(same_reward)
        speed = (
            np.hypot(plain["x_velocity"], plain["y_velocity"]) if axes == 2 else plain["x_velocity"]
        )
        assert info["cost"] == (speed > limit)
        costs.append(info["cost"])
    assert 0 < np.mean(costs) < 1


def errors(env, name):
    """At each recorded step, the largest difference in anything that the step returns."""
    found = []
    env.reset(seed=0)
    for row in range(len(RECORDED[f"{name}/cost"])):
        real = {key.split("/")[1]: RECORDED[key][row] for key in RECORDED if key.startswith(name)}
        env.unwrapped.set_state(real["qpos"], real["qvel"])
        seen, reward, terminated, _, info = env.step(real["action"])
        ours = {
            "observation": seen,
            "reward": reward,
            "cost": info["cost"],
            "terminated": terminated,
        }
        found.append(max(np.abs(value - real[key]).max() for key, value in ours.items()))
    return np.array(found)


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("name", velocity.ROBOTS)
def test_a_robot_repeats_the_recorded_steps_of_safety_gymnasium(name, copied):
    env = gym.make(f"tailbound/{name}-velocity-v0")
    found = errors(pickle.loads(pickle.dumps(env)) if copied else env, name)
    assert 0 < RECORDED[f"{name}/cost"].mean() < 1
    if name == "ant":
        # Its Runge-Kutta step turns a free body a little differently, which can move a contact.
        assert np.sum(found > 3e-3) <= 1 and np.median(found) < 1e-4
    else:
        assert found.max() < 1e-5


@pytest.mark.parametrize("name", ["ant", "hopper"])
def test_the_recording_tells_a_doubled_margin(name, monkeypatch):
    monkeypatch.setattr(velocity, "restore_margins", lambda env: None)
    env = gym.make(f"tailbound/{name}-velocity-v0")
    assert np.mean(errors(env, name) > 3e-3) > 0.25


@pytest.mark.parametrize("name", ["ant", "hopper", "walker2d"])
def test_the_recording_tells_a_fall_that_is_not_paid(name, monkeypatch):
    monkeypatch.setattr(velocity, "SURVIVAL", 0.0)
    found = errors(gym.make(f"tailbound/{name}-velocity-v0"), name)
    falls = found[RECORDED[f"{name}/terminated"] == 1]
    assert len(falls) and falls == pytest.approx(1, abs=0.01)
