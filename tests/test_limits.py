import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import QUICK, Dice, Endless, Scripted

import tailbound as tb

STEP = [{"cost": 0}]
IMAGE = spaces.Box(0, 1, (200, 200, 3))
gym.register("Eternal-v0", Endless, max_episode_steps=10**9)


@pytest.mark.parametrize(
    ("env", "options", "told"),
    [
        (Scripted([], observations=spaces.Discrete(10**12)), {}, "limit is 131,072"),
        (Scripted([], spaces.Discrete(10**9)), {}, "limit is 16,384"),
        ("Eternal-v0", {}, "from 1 to 1,000,000. Give one"),
        (Dice, {"horizon": 10**6 + 1}, "horizon must be"),
        (Dice, {"constraint": [f"max(cost) <= {i}" for i in range(17)]}, "limit is 16"),
        (Scripted(STEP, observations=IMAGE), {"num_envs": 2**16}, "GB of memory.*num_envs"),
        (Dice, {"workers": 0}, "workers must be"),
        (Dice, {"callback": "print"}, "callback must be"),
    ],
)
def test_what_is_past_a_limit_is_refused_before_anything_is_written(env, options, told, tmp_path):
    with pytest.raises(tb.InputError, match=told):
        tb.train(env, out=tmp_path / "run", **options)
    assert not any(tmp_path.iterdir())


def test_numbers_that_overflow_are_an_error_and_not_a_policy():
    env = gym.wrappers.TransformReward(Dice(), lambda reward: np.float32(1e30) * reward)
    with pytest.raises(tb.InputError, match="overflowed"):
        tb.train(env, **QUICK)
