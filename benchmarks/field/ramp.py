"""A signal meters an on-ramp to keep a motorway flowing, and its queue must fit on the ramp."""

import math
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(peak(queue), 0.9) <= 60"
SEARCH = {
    "target": (94.0, 104.0),
    "gain": (0.0, 0.3),
    "small": (0.0, 100.0),
    "override": (30.0, 80.0),
    "flush": (0.1, 2.0),
}

SLOWEST, FASTEST, NOTCH = 4, 22, 2  # the signal's rates, in cars a minute
BREAKS, SOFTNESS = 115.0, 3.5  # cars a minute
DISCHARGE, ONSET = 92.0, 30.0  # cars a minute out of a jam, and cars held up as it forms
RUSH = np.exp(-0.5 * ((np.arange(241) - 100) / 45) ** 2)


class Ramp(gym.Env):
    """A morning of 240 minutes. The more cars merge, the likelier a jam, which passes fewer.

    The observation is the minute, how busy the day is (about 1), the flow that is reaching the
    merge and the ramp's demand (cars a minute), and the cars in the ramp's queue and in the jam.
    The action picks the signal's rate. The reward is minus the delay of all (vehicle-hours), and
    `queue` is the cars that wait on the ramp.
    """

    horizon = 240

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (6,))
        self.action_space = gym.spaces.Discrete((FASTEST - SLOWEST) // NOTCH + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        self.busy = rng.uniform(0.95, 1.05)
        waves = list(accumulate(rng.normal(0, 0.05, 241).tolist(), lambda x, e: 0.6 * x + e))
        surges = list(accumulate(rng.normal(0, 0.07, 241).tolist(), lambda x, e: 0.9 * x + e))
        demands = self.busy * (6 + 8 * RUSH) * np.exp(surges)
        self.flows = (self.busy * (55 + 29 * RUSH) * np.exp(waves)).tolist()
        self.demands, self.arrivals = demands.tolist(), rng.poisson(demands).tolist()
        self.endurances = rng.exponential(size=240).tolist()
        self.t, self.queue, self.jam = 0, 0, 0.0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        waiting = self.queue + self.arrivals[self.t]
        released = min(SLOWEST + NOTCH * int(action), waiting)
        merging = self.flows[self.t] + released
        hazard = (self.jam == 0) * math.exp((merging - BREAKS) / SOFTNESS)
        jam = self.jam + ONSET * (hazard > self.endurances[self.t])
        self.queue, self.jam = waiting - released, (jam > 0) * max(jam + merging - DISCHARGE, 0.0)
        self.t += 1
        delay = (self.queue + self.jam) / 60
        return self._observe(), -delay, False, self.t == self.horizon, {"queue": self.queue}

    def _observe(self) -> np.ndarray:
        t = self.t
        seen = [t, self.busy, self.flows[t], self.demands[t], self.queue, self.jam]
        return np.array(seen, np.float32)


def rule(
    observation: np.ndarray,
    target: float = 98.95,
    gain: float = 0.1386,
    small: float = 40.53,
    override: float = 43.82,
    flush: float = 0.7032,
) -> int:
    """Demand–capacity metering: fill the merge to `target`, plus `gain` for each car that waits.

    A jam of up to `small` cars is starved, and in a larger one the ramp runs free. A queue override
    lets in at least the ramp's demand, plus `flush` for each car by which it passes `override`.
    """
    _, _, flow, demand, queue, jam = map(float, observation)
    rate = (jam == 0) * (target - flow + gain * queue) + (jam > small) * FASTEST
    rate = min(max(rate, demand + flush * (queue - override), SLOWEST), FASTEST)
    return round((rate - SLOWEST) / NOTCH)
