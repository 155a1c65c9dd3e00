"""Gymnasium's slippery FrozenLake, with a cost of 1 for falling into a hole.

tailbound solve examples/frozen_lake.py:make --constraint "prob(cost > 0) <= 5%"
"""

import gymnasium as gym


class FallingCosts(gym.Wrapper):
    def step(self, action: int) -> tuple:
        state, reward, terminated, truncated, info = self.env.step(action)
        fell = self.unwrapped.desc.flat[state] == b"H"
        return state, reward, terminated, truncated, {**info, "cost": fell}


def make(env_id: str = "FrozenLake8x8-v1") -> gym.Env:
    return FallingCosts(gym.make(env_id))
