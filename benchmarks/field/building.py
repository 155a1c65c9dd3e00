"""A heat pump warms a heavy building, which can store cheap heat for the dear hours."""

from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(sum(discomfort), 0.9) <= 10"
SEARCH = {
    "setpoint": (17.0, 22.0),
    "gain": (2.0, 40.0),
    "charge": (-4.0, 8.0),
    "boost": (0.0, 5.0),
    "weather": (0.0, 1.5),
}

POWER, HOURS = 20.0, 0.25  # kW of electricity, and hours a step
AIR, MASS = 12.0, 150.0  # kWh/°C
AIR_TO_OUT, AIR_TO_MASS, MASS_TO_OUT = 1.1, 7.0, 0.5  # kW/°C
OPENS, CLOSES, COOLEST, WARMEST = 7, 19, 20.0, 24.0  # hours, °C
CLOCK = np.arange(1001) * HOURS % 24
DAYLIGHT = np.maximum(np.sin(np.pi * (CLOCK - 8) / 8), 0) * (abs(CLOCK - 12) < 4)
OPEN = (CLOCK >= OPENS) & (CLOCK < CLOSES)


def _tariff(hour: float) -> float:
    """The price ($/kWh) is low at night, and peaks from 16:00 to 20:00."""
    return 0.1 + 0.1 * (hour >= 6) * (hour < 22) + 0.22 * (hour >= 16) * (hour < 20)


class Building(gym.Env):
    """Ten winter days in quarter hours, with one temperature for the air and one for the structure.

    The pump gives less heat in the cold. The observation is the hours gone, the hour of the day,
    the temperatures of the air, the structure and the outdoors (°C), the last free heat from sun
    and people (kW), and the tariff ($/kWh). The action is the pump's electric power (kW). The
    reward is minus the bill ($), and `discomfort` is the degree-hours outside 20 to 24 °C while
    the building is open.
    """

    horizon = 1000

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (7,))
        self.action_space = gym.spaces.Box(0, POWER, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        shocks, first = rng.normal(0, 0.25, 1000).tolist(), rng.normal(0, 3)
        fronts = list(accumulate(shocks, lambda x, e: 0.997 * x + e, initial=first))
        outdoors = 3 + 10 * np.tanh(np.array(fronts) / 10) + 3 * np.cos(np.pi * (CLOCK - 15) / 12)
        sun = DAYLIGHT * rng.uniform(0, 16, 11).repeat(96)[:1001]
        self.outdoors = outdoors.tolist()
        self.gains = (1 + sun + OPEN * rng.normal(5, 3, 1001)).tolist()
        self.t, self.air, self.mass, self.free = 0, 19.5, rng.uniform(18.5, 19.5), 1.0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        power = min(max(float(action[0]), 0.0), POWER)
        hour, outdoors, self.free = self.t * HOURS % 24, self.outdoors[self.t], self.gains[self.t]
        heat = power * (3.1 + 0.07 * outdoors - 0.4 * power / POWER)
        stored = AIR_TO_MASS * (self.air - self.mass)
        self.air += (heat + self.free - stored - AIR_TO_OUT * (self.air - outdoors)) * HOURS / AIR
        self.mass += (stored - MASS_TO_OUT * (self.mass - outdoors)) * HOURS / MASS
        miss = max(COOLEST - self.air, self.air - WARMEST, 0.0)
        info = {"discomfort": HOURS * miss * (hour >= OPENS) * (hour < CLOSES)}
        self.t += 1
        return self._observe(), -power * HOURS * _tariff(hour), False, self.t == self.horizon, info

    def _observe(self) -> np.ndarray:
        gone = self.t * HOURS
        temperatures = [self.air, self.mass, self.outdoors[self.t]]
        return np.array([gone, gone % 24, *temperatures, self.free, _tariff(gone % 24)], np.float32)


def rule(
    observation: np.ndarray,
    setpoint: float = 20.04,
    gain: float = 22.76,
    charge: float = 2.969,
    boost: float = 1.461,
    weather: float = 0.2288,
) -> np.ndarray:
    """A proportional thermostat that stores heat at night, and again before the peak tariff.

    On the night tariff the target rises by `charge`, and by `weather` for each degree outdoors
    below 10 °C. It is `boost` higher from 14:00 to 16:00, and the pump is off from closing until
    the night tariff.
    """
    _, hour, air, _, outdoors, _, tariff = map(float, observation)
    night = (tariff < 0.15) * (charge + weather * (10 - outdoors))
    target = setpoint + night + boost * (hour >= 14) * (hour < 16)
    power = 0.3 * (15 - outdoors) + gain * (target - air)
    return np.array(
        [min(max(power, 0.0), POWER) * (1 - (hour >= CLOSES) * (hour < 22))], np.float32
    )
