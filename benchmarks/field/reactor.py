"""An exothermic stirred tank earns more the hotter it runs, and can run away."""

import math
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "prob(peak(temperature) > 95) <= 0.05"
SEARCH = {
    "setpoint": (75.0, 110.0),
    "gain": (1.0, 60.0),
    "lead": (0.0, 4.0),
    "feed": (0.2, 0.8),
    "trim": (-0.05, 0.25),
}

VOLUME, MINUTES, JACKET_LAG = 10.0, 0.5, 2.0  # m³, minutes a step, minutes
HEAT = 80.0  # °C for each kmol/m³ that reacts
LEAST_FEED, MOST_FEED, COLDEST, HOTTEST = 0.1, 0.8, 20.0, 90.0  # m³/min, °C
PRODUCT, REACTANT, CHILLING = 100.0, 55.0, 0.02  # $/kmol, $/kmol, $/min for each °C below 60


class Reactor(gym.Env):
    """A hundred minutes of a first-order Arrhenius reaction, whose yield falls when it is very hot.

    The feed's strength and temperature drift and jump, and each run has its own fouling. The
    observation is the minute, the temperature (°C) and its trend (°C/min), the concentration
    (kmol/m³), the jacket's temperature, the feed's concentration and temperature, and the heat
    transfer (1/min). The actions are the feed (m³/min) and the coolant's temperature (°C). The
    reward is the margin ($), and `temperature` is the tank's.
    """

    horizon = 200

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (8,))
        self.action_space = gym.spaces.Box(
            np.float32([LEAST_FEED, COLDEST]), np.float32([MOST_FEED, HOTTEST])
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        shocks = rng.normal(0, 1, (2, 201)) + rng.uniform(-12, 12, (2, 201)) * (
            rng.random((2, 201)) < 0.02
        )
        strength, warmth = (accumulate(row, lambda x, e: 0.97 * x + e) for row in shocks.tolist())
        self.strengths = [2 + 0.025 * x for x in strength]
        self.warmths = [30 + 0.8 * x for x in warmth]
        self.upsets = rng.normal(0, 0.2, 200).tolist()
        self.transfer = rng.uniform(0.085, 0.115)
        self.t, self.temperature, self.trend = 0, rng.uniform(82, 86), 0.0
        self.concentration, self.jacket = 0.45, 58.0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        feed = min(max(float(action[0]), LEAST_FEED), MOST_FEED)
        coolant = min(max(float(action[1]), COLDEST), HOTTEST)
        strength, temperature = self.strengths[self.t], self.temperature
        rate = 0.1 * math.exp(8000 * (1 / 353.15 - 1 / (temperature + 273.15)))
        reacted = self.concentration * (1 - math.exp(-rate * MINUTES))
        renewed = feed * MINUTES / VOLUME
        wasted = renewed * self.concentration
        self.concentration += renewed * (strength - self.concentration + reacted) - reacted
        self.jacket += (coolant - self.jacket) * MINUTES / JACKET_LAG
        change = HEAT * reacted + renewed * (self.warmths[self.t] - temperature)
        change += self.transfer * MINUTES * (self.jacket - temperature) + self.upsets[self.t]
        self.temperature, self.trend = temperature + change, change / MINUTES
        good = reacted / (1 + math.exp((temperature - 125) / 8))
        margin = VOLUME * (PRODUCT * good - REACTANT * (reacted + wasted))
        margin -= CHILLING * MINUTES * max(60 - coolant, 0.0)
        self.t += 1
        info = {"temperature": self.temperature}
        return self._observe(), margin, False, self.t == self.horizon, info

    def _observe(self) -> np.ndarray:
        tank = [self.temperature, self.trend, self.concentration, self.jacket]
        feed = [self.strengths[self.t], self.warmths[self.t]]
        return np.array([self.t * MINUTES, *tank, *feed, self.transfer], np.float32)


def rule(
    observation: np.ndarray,
    setpoint: float = 93.98,
    gain: float = 56.88,
    lead: float = 0.1152,
    feed: float = 0.6967,
    trim: float = 0.1425,
) -> np.ndarray:
    """PD control of the coolant, and a feed in ratio to its strength that the same error trims."""
    _, temperature, trend, _, _, strength, _, _ = map(float, observation)
    error = temperature + lead * trend - setpoint
    flow = min(max(feed * 2 / strength + trim * error, LEAST_FEED), MOST_FEED)
    return np.array([flow, min(max(50 - gain * error, COLDEST), HOTTEST)], np.float32)
