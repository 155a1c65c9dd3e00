"""A service rents servers by the minute, and must start them before a burst has built a queue."""

from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(sum(late), 0.9) <= 4000"
SEARCH = {
    "headroom": (0.3, 1.8),
    "spare": (-3.0, 10.0),
    "haste": (0.0, 4.0),
    "drain": (0.0, 2.0),
    "slack": (0.5, 10.0),
}

CHANGES = (-2, -1, 0, 1, 2, 4, 8)
SPEED, FEWEST, MOST = 20, 2, 60  # jobs a minute on each server, and the size of the fleet
RENT, START, CREDIT = 0.05, 0.15, 0.002  # $ a server a minute, a start, and a late job
USUAL = 200 + 80 * np.sin(np.pi * np.arange(500) / 500) ** 2


class Queueing(gym.Env):
    """A working day of 500 minutes. A server takes three minutes to start, and is paid meanwhile.

    Arrivals are Poisson about a daily wave, with bursts that build over minutes and then fade.
    The observation is the minute, the queue, the last minute's arrivals and their moving average,
    the running servers, and those that are one and two minutes from running. The action indexes
    `CHANGES` to the fleet. The reward is minus the bill ($), and `late` counts the jobs that are
    left with more than a minute's work ahead of them.
    """

    horizon = 500

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (7,))
        self.action_space = gym.spaces.Discrete(len(CHANGES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        onsets = rng.uniform(80, 320, 500) * (rng.random(500) < 0.015)
        bursts = accumulate(onsets.tolist(), lambda x, e: 0.92 * x + e)
        built = list(accumulate(bursts, lambda x, burst: x + 0.5 * (burst - x), initial=0.0))
        self.arrivals = rng.poisson(USUAL * rng.uniform(0.85, 1.15) + built[:500]).tolist()
        self.t, self.queue, self.arrived, self.average = 0, 0, 200, 200.0
        self.running, self.warm, self.cold = 14, 0, 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        choice = int(action)
        change = sum(size * (choice == index) for index, size in enumerate(CHANGES))
        started = min(max(change, 0), MOST - self.running - self.warm - self.cold)
        running = max(self.running + min(change, 0), FEWEST)
        self.arrived = self.arrivals[self.t]
        self.queue = max(self.queue + self.arrived - SPEED * running, 0)
        late = min(max(self.queue - SPEED * running, 0), self.arrived)
        bill = RENT * (running + self.warm + self.cold + started) + START * started + CREDIT * late
        self.running, self.warm, self.cold = running + self.warm, self.cold, started
        self.average += 0.15 * (self.arrived - self.average)
        self.t += 1
        return self._observe(), -bill, False, self.t == self.horizon, {"late": late}

    def _observe(self) -> np.ndarray:
        jobs = [self.queue, self.arrived, self.average]
        return np.array([self.t, *jobs, self.running, self.warm, self.cold], np.float32)


def rule(
    observation: np.ndarray,
    headroom: float = 0.7235,
    spare: float = 5.486,
    haste: float = 1.56,
    drain: float = 0.1695,
    slack: float = 3.93,
) -> int:
    """Track a target that covers the load and drains the queue, and shrink only past a dead band.

    The load is the average of the arrivals, moved by `haste` towards the latest count.
    """
    _, queue, arrived, average, running, warm, cold = map(float, observation)
    load = average + haste * (arrived - average)
    gap = (headroom * load + drain * queue) / SPEED + spare - running - warm - cold
    return sum(gap > edge for edge in (-slack - 1, -slack, 0.5, 1.5, 3, 6))
