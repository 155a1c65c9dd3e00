"""A dam sells power, holds back the spring melt, and waters the farms below it in summer."""

from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = ["prob(peak(outflow) > 200) <= 0.05", "cvar(sum(shortage), 0.9) <= 40e6"]
SEARCH = {
    "top": (0.6, 1.1),
    "room": (0.0, 1.0),
    "hedge": (0.0, 1.5),
    "strike": (30.0, 90.0),
    "serve": (0.0, 1.0),
}

CAPACITY, DAY = 500e6, 86400  # m³, s
TURBINES, GATES, CHANNEL = 110.0, 300.0, 200.0  # m³/s
LEFTOVER = 0.008  # $/m³ gained in store over the year
DAYS = np.arange(366)


def _hump(day: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((DAYS - day) / width) ** 2)


MELT = _hump(135, 25) / _hump(135, 25).sum()
STORM_CHANCE = 0.02 + 0.06 * _hump(110, 50) + 0.06 * _hump(320, 30)
USUAL_PRICE = (52 + 18 * np.cos(2 * np.pi * DAYS / 365) + 14 * _hump(180, 20)) * np.where(
    DAYS % 7 < 5, 1.05, 0.85
)
DEMAND = (10 + 60 * _hump(225, 35)).tolist()


class Reservoir(gym.Env):
    """One year in days. The inflow is a base flow, the melt of that year's snow, and storms.

    The observation is the day, the storage and the snow still to melt (m³), the inflow and the
    farms' demand (m³/s), and the price ($/MWh). The action is the release (m³/s), and a full
    reservoir spills besides. The reward is the revenue ($), which grows with the head. `outflow`
    is the release and the spill (m³/s), and `shortage` is the unmet demand (m³).
    """

    horizon = 365

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (6,))
        self.action_space = gym.spaces.Box(0, GATES, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        snow = rng.uniform(200e6, 900e6)
        rain = rng.gamma(3, 25, 366) * (rng.random(366) < STORM_CHANCE)
        storms = list(accumulate(rain.tolist(), lambda x, e: 0.75 * x + e))
        shocks = rng.normal(0, 0.08, (2, 366)).tolist()
        thaw, market = np.exp([list(accumulate(row, lambda x, e: 0.9 * x + e)) for row in shocks])
        self.inflows = ((12 + snow * MELT / DAY) * thaw + storms).tolist()
        self.snows = (snow * np.maximum(1 - MELT.cumsum(), 0)).tolist()
        self.prices, self.demands = (USUAL_PRICE * market).tolist(), DEMAND
        self.t, self.storage = 0, rng.uniform(0.55, 0.75) * CAPACITY
        self.opening = self.storage
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        water = self.storage + DAY * self.inflows[self.t]
        release = min(max(float(action[0]), 0.0), GATES, water / DAY)
        outflow = max(release, (water - CAPACITY) / DAY)
        head = 50 + 30 * self.storage / CAPACITY  # m
        revenue = self.prices[self.t] * 24 * 0.9 * 9.81e-3 * head * min(release, TURBINES)
        info = {"outflow": outflow, "shortage": DAY * max(self.demands[self.t] - outflow, 0.0)}
        self.t, self.storage = self.t + 1, max(water - DAY * outflow, 0.0)
        over = self.t == self.horizon
        revenue += over * LEFTOVER * (self.storage - self.opening)
        return self._observe(), revenue, False, over, info

    def _observe(self) -> np.ndarray:
        t = self.t
        water = [self.storage, self.snows[t], self.inflows[t], self.demands[t]]
        return np.array([t, *water, self.prices[t]], np.float32)


def rule(
    observation: np.ndarray,
    top: float = 0.9948,
    room: float = 0.2268,
    hedge: float = 0.7339,
    strike: float = 60.59,
    serve: float = 0.947,
) -> np.ndarray:
    """Release `serve` of the demand, generate when the price is good, and obey two rule curves.

    The upper curve leaves `room` for the snow, and water above it goes as fast as the channel
    allows. A good price is `strike` on that curve, and more as the lake empties. Nothing more is
    sold below the lower curve, which keeps `hedge` lakefuls in store or as snow for the summer.
    """
    day, storage, snow, inflow, demand, price = map(float, observation)
    above = storage / CAPACITY - top + room * snow / CAPACITY
    kept = hedge * max(min((300 - day) / 120, 1.0), 0.0)
    sell = (price > strike - 15 * above) * (storage + snow > kept * CAPACITY)
    flood = min(inflow + above * CAPACITY / DAY, CHANNEL - 1)
    return np.array([max(serve * demand, TURBINES * sell, flood)], np.float32)
