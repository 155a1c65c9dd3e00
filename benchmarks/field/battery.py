"""A site's battery trades on the spot price, and shaves the load to its grid contract."""

from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(cost, 0.9) <= 150"
SEARCH = {
    "buy": (30.0, 130.0),
    "sell": (80.0, 260.0),
    "ceiling": (560.0, 1000.0),
    "refill": (9.0, 15.0),
    "release": (15.0, 20.0),
}

CAPACITY, POWER, CONTRACT = 600.0, 250.0, 600.0  # kWh, kW, kW
EFFICIENCY = 0.94  # each way
WEAR, LEFTOVER = 15.0, 70.0  # $/MWh discharged, and left in store at midnight
HOURS = np.arange(49) / 2


def _hump(hour: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((HOURS - hour) / width) ** 2)


USUAL_PRICE = 70 + 90 * _hump(8, 1.3) - 20 * _hump(13, 2) + 130 * _hump(19, 1.6)
USUAL_LOAD = 260 + 130 * _hump(9.5, 2) + 290 * _hump(15, 2.8)


class Battery(gym.Env):
    """One day in half hours. The price and the load wander about their daily shapes.

    The observation is the hour, the charge (kWh), the price ($/MWh), the load (kW) and the day's
    forecast peak load (kW). The action is the charging power (kW), negative to discharge. The
    reward is the trading profit ($), and `cost` is the energy drawn above the contract (kWh).
    """

    horizon = 48

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (5,))
        self.action_space = gym.spaces.Box(-POWER, POWER, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        prices = list(accumulate(rng.normal(0, 0.12, 49).tolist(), lambda x, e: 0.85 * x + e))
        loads = list(accumulate(rng.normal(0, 0.03, 49).tolist(), lambda x, e: 0.8 * x + e))
        usual = USUAL_LOAD * rng.uniform(0.85, 1.2)
        self.prices = (USUAL_PRICE * np.exp(prices)).tolist()
        self.loads = (usual * np.exp(loads)).tolist()
        self.t, self.charge, self.forecast = 0, rng.uniform(100, 300), float(usual.max())
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        power = float(action[0])
        bought = min(max(power, 0.0) / 2, POWER / 2, (CAPACITY - self.charge) / EFFICIENCY)
        sold = min(max(-power, 0.0) / 2, POWER / 2, self.charge * EFFICIENCY)
        excess = max((self.loads[self.t] - CONTRACT) / 2 + bought - sold, 0.0)
        profit = self.prices[self.t] * (sold - bought) - WEAR * sold
        self.charge = max(self.charge + bought * EFFICIENCY - sold / EFFICIENCY, 0.0)
        self.t += 1
        over = self.t == self.horizon
        profit += over * LEFTOVER * self.charge
        return self._observe(), profit / 1000, False, over, {"cost": excess}

    def _observe(self) -> np.ndarray:
        t = self.t
        seen = [t / 2, self.charge, self.prices[t], self.loads[t], self.forecast]
        return np.array(seen, np.float32)


def rule(
    observation: np.ndarray,
    buy: float = 77.25,
    sell: float = 129.5,
    ceiling: float = 607.3,
    refill: float = 9.496,
    release: float = 17.57,
) -> np.ndarray:
    """Trade on two price thresholds, and hold the draw from the grid under `ceiling`.

    From the hour `refill` until the hour `release` it charges at any price, and only discharges to
    shave. It refills an hour sooner for each 100 kW by which the forecast passes the contract.
    """
    hour, _, price, load, forecast = map(float, observation)
    holding = (hour >= refill - (forecast - CONTRACT) / 100) * (hour < release)
    power = POWER * (price < buy) - POWER * (price > sell)
    power = min(power + 2 * POWER * holding, ceiling - load, POWER)
    return np.array([max(power, -POWER)], np.float32)
