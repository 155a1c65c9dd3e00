"""A pump infuses a drug whose effect comes late, and is measured by a noisy monitor."""

from itertools import accumulate
from types import SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(sum(low), 0.9) <= 20"
SEARCH = {
    "basal": (0.0, 8.0),
    "gain": (0.0, 0.6),
    "reset": (0.0, 0.05),
    "lead": (0.0, 3.0),
    "smoothing": (0.1, 1.0),
    "target": (75.0, 90.0),
}

FASTEST, TARGET, FLOOR = 12.0, 80.0, 72.0  # mg an hour, and mmHg


class Dosing(gym.Env):
    """Eighty minutes of lowering a blood pressure. Each patient has a sensitivity of their own.

    The drug passes through two compartments before it acts, and stress moves the pressure too.
    The observation is the monitor's reading alone (mmHg), and the action is the pump's rate. The
    reward is minus the distance from 80, and `low` is the depth under 72.
    """

    horizon = 80

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = gym.spaces.Box(0, FASTEST, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        self.untreated, self.sensitivity = rng.uniform(105, 125), 9 * rng.lognormal(0, 0.3)
        self.stress = list(accumulate(rng.normal(0, 1.0, 81).tolist(), lambda x, e: 0.95 * x + e))
        self.errors = rng.normal(0, 2, 81).tolist()
        self.t, self.blood, self.effect = 0, 0.0, 0.0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.effect += 0.2 * (self.blood - self.effect)
        self.blood += 0.25 * (min(max(float(action[0]), 0.0), FASTEST) - self.blood)
        self.t += 1
        pressure = self._pressure()
        info = {"low": max(FLOOR - pressure, 0.0)}
        return self._observe(), -abs(pressure - TARGET), False, self.t == self.horizon, info

    def _pressure(self) -> float:
        return self.untreated + self.stress[self.t] - self.sensitivity * self.effect

    def _observe(self) -> np.ndarray:
        return np.array([self._pressure() + self.errors[self.t]], np.float32)


class Controller(NamedTuple):
    """A PID controller on a smoothed reading. Its integral stays within the pump's range."""

    basal: float = 0.6488
    gain: float = 0.2937
    reset: float = 0.02274
    lead: float = 0.4212
    smoothing: float = 0.9651
    target: float = 79.85

    def episode(self, seed: int | None = None) -> SimpleNamespace:
        level, integral = None, self.basal

        def act(observation: np.ndarray, *_: Any) -> np.ndarray:
            nonlocal level, integral
            reading = float(observation[0])
            change = 0.0 if level is None else self.smoothing * (reading - level)
            level = reading if level is None else level + change
            integral = min(max(integral + self.reset * (level - self.target), 0.0), FASTEST)
            rate = integral + self.gain * (level - self.target) + self.lead * change
            return np.array([min(max(rate, 0.0), FASTEST)], np.float32)

        return SimpleNamespace(act=act)


rule = Controller()
