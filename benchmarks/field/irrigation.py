"""A grower waters potatoes from a canal that sometimes runs dry, for a buyer who minds stress."""

from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(sum(stress), 0.9) <= 5"
SEARCH = {
    "trigger": (35.0, 80.0),
    "ahead": (0.0, 6.0),
    "trust": (0.0, 4.0),
    "early": (-20.0, 20.0),
    "taper": (0.0, 60.0),
}

DEPTH, MOST_DEPTHS, EFFICIENCY = 10.0, 4, 0.85  # mm, of those in a day, and the share that soaks in
EASY, WILTING = 45.0, 100.0  # the deficits (mm) at which the crop starts to suffer, and stops
WATER, SETUP, LOSS = 90.0, 500.0, 1200.0  # $ a mm, a watering, and a day of full stress at the peak
SHOWER, REOPENS = 12.0, 0.3  # mm on a wet day, and a dry canal's chance a day
DAYS = np.arange(101)
CROP = np.interp(DAYS, [0, 15, 40, 75, 100], [0.45, 0.5, 1.15, 1.15, 0.7])
USUAL_THIRST = CROP * (4.5 + 1.5 * np.sin(np.pi * DAYS / 100))
TENDERNESS = np.interp(DAYS, [0, 35, 70, 100], [0.4, 1.0, 1.0, 0.3])


class Irrigation(gym.Env):
    """A season of a hundred days, with one store of water in the root zone, as in FAO-56.

    Hot spells bring less rain, and close the canal more often. The observation is the day, the
    soil's deficit and the crop's thirst today (mm), the chance of rain today, and the canal's state
    (1 if open). The action is the water to apply, in tens of mm. The reward is minus the bill and
    the lost yield ($), and `stress` is the share of the day's thirst that goes unmet.
    """

    horizon = 100

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (5,))
        self.action_space = gym.spaces.Discrete(MOST_DEPTHS + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        shocks = rng.normal(size=101).tolist()
        heat = np.array(list(accumulate(shocks, lambda x, e: 0.85 * x + 0.5 * e)))
        chances = 1 / (1 + np.exp(2.3 + 0.8 * heat + rng.normal(0, 1.6, 101)))
        days = zip(rng.random(100).tolist(), (0.03 * np.exp(0.5 * heat[1:])).tolist(), strict=True)
        self.canal = list(
            accumulate(days, lambda on, day: day[0] > day[1] if on else day[0] < REOPENS, initial=1)
        )
        self.rains = (rng.gamma(2, SHOWER / 2, 101) * (rng.random(101) < chances)).tolist()
        self.thirsts = (USUAL_THIRST * np.exp(0.2 * heat)).tolist()
        self.chances, self.tenderness = chances.tolist(), TENDERNESS.tolist()
        self.t, self.deficit = 0, rng.uniform(5, 30)
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        t, applied = self.t, DEPTH * int(action) * self.canal[self.t]
        deficit = max(self.deficit - EFFICIENCY * applied - self.rains[t], 0.0)  # The rest drains.
        stress = max(deficit - EASY, 0.0) / (WILTING - EASY)
        bill = WATER * applied + SETUP * (applied > 0) + LOSS * self.tenderness[t] * stress
        self.t, self.deficit = t + 1, deficit + (1 - stress) * self.thirsts[t]
        return self._observe(), -bill, False, self.t == self.horizon, {"stress": stress}

    def _observe(self) -> np.ndarray:
        t = self.t
        seen = [t, self.deficit, self.thirsts[t], self.chances[t], self.canal[t]]
        return np.array(seen, np.float32)


def rule(
    observation: np.ndarray,
    trigger: float = 57.54,
    ahead: float = 3.267,
    trust: float = 2.836,
    early: float = -7.22,
    taper: float = 23.32,
) -> int:
    """Refill the soil when the deficit, plus `ahead` days of thirst, passes a trigger.

    The expected rain counts `trust` times against it. The trigger starts `early` higher, and rises
    by `taper` over the last ten days. No more is applied than the crop can still use.
    """
    day, deficit, thirst, chance, _ = map(float, observation)
    outlook = deficit + ahead * thirst - trust * chance * SHOWER
    allowed = trigger + early * max(1 - day / 35, 0.0) + taper * max(day / 10 - 9, 0.0)
    useful = min(deficit, deficit + (100 - day) * thirst - EASY) / EFFICIENCY
    return int((outlook > allowed) * min(max(round(useful / DEPTH), 0), MOST_DEPTHS))
