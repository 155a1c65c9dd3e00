"""The task `gamble` as a plain Gymnasium environment, in any units.

tailbound train examples/gamble.py:Gamble --constraint "cvar(cost, 0.9) <= 8"
"""

import gymnasium as gym


class Gamble(gym.Env):
    observation_space = gym.spaces.Discrete(21)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, cost_unit: float = 1.0, reward_unit: float = 1.0) -> None:
        self.cost_unit, self.reward_unit = cost_unit, reward_unit

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action: int) -> tuple:
        reward, cost, chance = [(0, 0, 0), (1, 1, 0.5), (1.5, 5, 0.1)][action]
        self.t += 1
        info = {"cost": self.cost_unit * cost * (self.np_random.random() < chance)}
        return self.t, self.reward_unit * reward, self.t == 20, False, info
