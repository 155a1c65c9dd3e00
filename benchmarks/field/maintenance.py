"""Three presses wear as they work. A service costs a week's output, and a crack shuts the line."""

import math
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "prob(failure) <= 0.03"
SEARCH = {
    "service": (2.0, 9.0),
    "join": (0.0, 4.0),
    "ease": (1.0, 10.0),
    "patience": (0.0, 5.0),
    "last": (0.0, 9.0),
}

FULL, EASY, SERVICE = range(3)
OUTPUTS, WEAR_RATES = (8e3, 10e3, 12e3), (0.5, 0.65, 0.8)  # $ and mm a week, at full speed
EASY_OUTPUT, EASY_WEAR = 0.75, 0.4  # as shares of those
CALL_OUT, PARTS, DAMAGE = 8e3, 5e3, 40e3  # $ a visit, a press serviced, and a failure


class Maintenance(gym.Env):
    """Thirty weeks of gamma wear. The hazard of a working press is (wear / 12 mm)⁶ a week.

    The observation is the week, the price index and each press's wear (mm). The action runs each
    press at full speed, runs it easy at half the hazard, or services it. The reward is the profit
    ($). A `failure` ends the episode.
    """

    horizon = 30

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (5,))
        self.action_space = gym.spaces.MultiDiscrete([3, 3, 3])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        drift = accumulate(rng.normal(0, 0.18, 31).tolist(), lambda x, e: 0.7 * x + e)
        self.prices = [math.exp(x) for x in drift]
        self.damages = (WEAR_RATES * rng.gamma(2, 0.5, (30, 3))).tolist()
        self.endurances = rng.exponential(size=30).tolist()
        self.t, self.wear = 0, rng.uniform(0, 3, 3).tolist()
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        output, hazard, serviced, worn = 0.0, 0.0, 0, []
        presses = zip(map(int, action), self.wear, self.damages[self.t], OUTPUTS, strict=True)
        for mode, wear, damage, worth in presses:
            full, easy = mode == FULL, mode == EASY
            worn.append((mode != SERVICE) * wear + (full + EASY_WEAR * easy) * damage)
            hazard += (full + 0.5 * easy) * (worn[-1] / 12) ** 6
            output += (full + EASY_OUTPUT * easy) * worth
            serviced += mode == SERVICE
        failure = hazard > self.endurances[self.t]
        bill = CALL_OUT * (serviced > 0) + PARTS * serviced + DAMAGE * failure
        profit = self.prices[self.t] * output - bill
        self.t, self.wear = self.t + 1, worn
        return self._observe(), profit, failure, self.t == self.horizon, {"failure": failure}

    def _observe(self) -> np.ndarray:
        return np.array([self.t, self.prices[self.t], *self.wear], np.float32)


def rule(
    observation: np.ndarray,
    service: float = 3.629,
    join: float = 1.564,
    ease: float = 2.687,
    patience: float = 0.9416,
    last: float = 3.046,
) -> np.ndarray:
    """Service a press past a limit of wear, together with those within `join` mm of the limit.

    The limit rises with the price, nothing is serviced in the `last` weeks, and a press that is
    worn past `ease` runs easy.
    """
    week, price, *wear = map(float, observation)
    limit = service + patience * (price - 1)
    visit = (max(*wear) > limit) * (week < 30 - last)
    modes = [max(SERVICE * visit * (w > limit - join), EASY * (w > ease)) for w in wear]
    return np.array(modes, np.int64)
