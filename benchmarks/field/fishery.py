"""A council sets each year's quota for a fish stock, which must stay above its biological limit."""

import math
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "prob(lowest(stock) < 140000) <= 0.05"
SEARCH = {
    "escapement": (80e3, 240e3),
    "share": (0.15, 0.7),
    "market": (0.0, 2.0),
    "warning": (0.0, 80e3),
    "reserve": (160e3, 240e3),
}

MOST_QUOTA, MOST_SHARE = 120e3, 0.6  # t, and of the stock
SURVIVAL = 0.8  # of the spawners' weight, with their growth
MOST_RECRUITS, HALF_RECRUITS = 110e3, 100e3  # t, and the spawners (t) that give half of them
USUAL_PRICE, GLUT = 1600.0, 300e3  # $/t, and the landings (t) that would divide it by e
EFFORT = 50e6  # $ to fish the stock down by a factor of e
LEFTOVER = 800.0  # $/t gained in the sea over the plan


class Fishery(gym.Env):
    """A plan of forty years, with Beverton–Holt recruitment, good and bad seas, and rare die-offs.

    The observation is the year, the adult stock and the young that join it next year (t), the
    ocean's index and the price ($/t). The action is the quota (t), which the catch misses by about
    a tenth. The reward is the fleet's profit ($), and `stock` is the adults at the next survey (t).
    """

    horizon = 40

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (5,))
        self.action_space = gym.spaces.Box(0, MOST_QUOTA, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        shocks = rng.normal(0, [[0.2], [0.12]], (2, 41)).tolist()
        ocean, market = np.exp([list(accumulate(row, lambda x, e: 0.7 * x + e)) for row in shocks])
        deaths = rng.uniform(0.1, 0.3, 40) * (rng.random(40) < 0.06)
        self.oceans, self.prices = ocean.tolist(), (USUAL_PRICE * market).tolist()
        self.survivals = (SURVIVAL * rng.lognormal(0, 0.06, 40) * (1 - deaths)).tolist()
        self.broods = (ocean[:40] * rng.lognormal(-0.1, 0.35, 40)).tolist()
        self.overruns = rng.lognormal(0, 0.1, 40).tolist()
        self.t, self.stock, self.young = 0, rng.uniform(180e3, 260e3), rng.uniform(45e3, 85e3)
        self.opening = self.stock + self.young
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        quota = min(max(float(action[0]), 0.0), MOST_QUOTA)
        catch = min(quota * self.overruns[self.t], MOST_SHARE * self.stock)
        spawners = self.stock - catch
        profit = catch * self.prices[self.t] * math.exp(-catch / GLUT)
        profit -= EFFORT * math.log(self.stock / spawners)
        self.stock = spawners * self.survivals[self.t] + self.young
        self.young = self.broods[self.t] * MOST_RECRUITS * spawners / (spawners + HALF_RECRUITS)
        self.t += 1
        over = self.t == self.horizon
        profit += over * LEFTOVER * (self.stock + self.young - self.opening)
        return self._observe(), profit, False, over, {"stock": self.stock}

    def _observe(self) -> np.ndarray:
        t = self.t
        return np.array([t, self.stock, self.young, self.oceans[t], self.prices[t]], np.float32)


def rule(
    observation: np.ndarray,
    escapement: float = 176.1e3,
    share: float = 0.3602,
    market: float = 0.7715,
    warning: float = 52.85e3,
    reserve: float = 205.7e3,
) -> np.ndarray:
    """A harvest control rule: take `share` of the adults and half the young, above an escapement.

    The escapement falls with the price to the power `market`, and by `warning` for each unit of the
    ocean's index. The quota is cut so that next year's stock is forecast to be at least `reserve`.
    """
    _, stock, young, ocean, price = map(float, observation)
    kept = escapement * (USUAL_PRICE / price) ** market - warning * (ocean - 1)
    spare = stock - (reserve - young) / SURVIVAL
    quota = min(share * (stock + young / 2 - kept), spare, MOST_QUOTA)
    return np.array([max(quota, 0.0)], np.float32)
