import gymnasium as gym
import numpy as np
import pytest

import tailbound  # noqa: F401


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
