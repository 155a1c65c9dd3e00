"""A wholesaler orders pallets of one seasonal product, and loses the sales that it cannot fill."""

import math
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(sum(lost), 0.9) <= 75"
SEARCH = {"cover": (0.5, 1.6), "safety": (-3.0, 12.0), "batch": (0.0, 2.5), "smallest": (1.0, 7.0)}

PALLET, MOST_PALLETS = 25, 8
MARGIN, HOLDING, DELIVERY = 8.0, 0.8, 90.0  # $ a unit sold, a unit a week, and an order
SEASON = 1 + 0.4 * np.sin(2 * np.pi * (np.arange(56) - 18) / 52)


class Inventory(gym.Env):
    """One year in weeks. An order goes on sale two weeks later.

    Demand is overdispersed about 50 units a week, times a season, a drifting level, and 1.6 in a
    promotion. The observation is the week, the stock, the units due next week, the smoothed level
    (units a week), and the planned factors of this week and the next three. The action is a number
    of pallets. The reward is the profit ($), and `lost` is the unfilled demand (units).
    """

    horizon = 52

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (8,))
        self.action_space = gym.spaces.Discrete(MOST_PALLETS + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        drift = list(accumulate(rng.normal(0, 0.06, 56).tolist(), lambda x, e: 0.93 * x + e))
        plan = SEASON * np.where(rng.random(56) < 0.1, 1.6, 1.0)
        self.demands = rng.poisson(50 * plan * np.exp(drift) * rng.gamma(25, 1 / 25, 56)).tolist()
        self.plan = plan.tolist()
        self.t, self.stock, self.due, self.level = 0, 75, 50, 50.0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        ordered, demand = PALLET * int(action), self.demands[self.t]
        sold = min(self.stock, demand)
        profit = MARGIN * sold - HOLDING * (self.stock - sold) - DELIVERY * (ordered > 0)
        self.stock, self.due = self.stock - sold + self.due, ordered
        self.level += 0.2 * (demand / self.plan[self.t] - self.level)
        self.t += 1
        return self._observe(), profit, False, self.t == self.horizon, {"lost": demand - sold}

    def _observe(self) -> np.ndarray:
        plan = [self.plan[self.t + ahead] for ahead in range(4)]
        return np.array([self.t, self.stock, self.due, self.level, *plan], np.float32)


def rule(
    observation: np.ndarray,
    cover: float = 1.165,
    safety: float = 0.8003,
    batch: float = 1.635,
    smallest: float = 1.552,
) -> int:
    """An (s, S) rule on the forecast, which orders at least `smallest` pallets or none.

    The reorder point is `cover` times the forecast for three weeks, plus `safety` times its root.
    An order adds `batch` times the fourth week's forecast. None is placed that would come too late.
    """
    week, stock, due, level, first, second, third, fourth = map(float, observation)
    forecast = level * (first + second + third)
    short = cover * forecast + safety * math.sqrt(forecast) - stock - due
    pallets = max((short + batch * level * fourth * (week < 49)) / PALLET, smallest)
    return int((short > 0) * (week < 50) * min(round(pallets), MOST_PALLETS))
