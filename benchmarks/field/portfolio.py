"""A fund divides its money between shares, bonds, gold and cash, as markets calm and panic."""

from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(return, 0.9) >= -40000"
SEARCH = {
    "floor": (0.0, 1.0),
    "multiple": (0.5, 10.0),
    "caution": (0.0, 1.0),
    "gold": (0.0, 1.0),
    "speed": (0.2, 1.0),
}

START, INTEREST = 1e6, 0.0015  # $, and a month's rate on cash
FEES = (0.002, 0.001, 0.003)  # of the value traded
MEANS = np.array([[0.012, 0.002, 0.002], [-0.008, 0.005, 0.008]])  # calm, stressed
SPREADS = np.array([[0.032, 0.011, 0.035], [0.07, 0.018, 0.05]])
EXPOSURES = np.array([[1.0, 0.2, 0.0], [1.0, -0.4, -0.2]])  # correlations with shares
STRESS_BEGINS, STRESS_LASTS = 0.07, 0.75  # chances a month


class Portfolio(gym.Env):
    """Two years in months. Returns are lognormal, by a regime that follows a Markov chain.

    The observation is the month, the wealth ($), last month's regime (1 if stressed), and the
    weights of shares, bonds and gold. The action is the new weights, which are scaled down if they
    add up to more than 1; the rest is cash. The reward is the gain after fees ($).
    """

    horizon = 24

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (6,))
        self.action_space = gym.spaces.Box(0, 1, (3,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        chances, first = (STRESS_BEGINS, STRESS_LASTS), int(rng.random() < 0.2)
        draws = rng.random(24).tolist()
        self.regimes = list(accumulate(draws, lambda s, u: int(u < chances[s]), initial=first))
        months, shocks = np.array(self.regimes[1:]), rng.normal(size=(24, 3))
        exposures = EXPOSURES[months]
        shocks = exposures * shocks[:, :1] + np.sqrt(1 - exposures**2) * shocks
        self.growths = np.exp(MEANS[months] + SPREADS[months] * shocks).tolist()
        self.t, self.wealth, self.weights = 0, START, [0.3, 0.5, 0.1]
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        asked = [min(max(float(weight), 0.0), 1.0) for weight in action]
        scale = max(sum(asked), 1.0)
        weights = [weight / scale for weight in asked]
        fees = sum(FEES[i] * abs(weights[i] - self.weights[i]) for i in range(3))
        grown = [w * growth for w, growth in zip(weights, self.growths[self.t], strict=True)]
        growth = sum(grown) + (1 - sum(weights)) * (1 + INTEREST)
        gain = self.wealth * ((1 - fees) * growth - 1)
        self.wealth, self.weights = self.wealth + gain, [part / growth for part in grown]
        self.t += 1
        return self._observe(), gain, False, self.t == self.horizon, {}

    def _observe(self) -> np.ndarray:
        return np.array([self.t, self.wealth, self.regimes[self.t], *self.weights], np.float32)


def rule(
    observation: np.ndarray,
    floor: float = 0.8405,
    multiple: float = 2.369,
    caution: float = 0.8904,
    gold: float = 0.1574,
    speed: float = 0.821,
) -> np.ndarray:
    """CPPI: hold a multiple of the cushion over a discounted floor in shares, and fewer in stress.

    The rest goes to bonds, and in part to gold in stress. Trades go `speed` of the way there.
    """
    month, wealth, stressed, *weights = map(float, observation)
    cushion = max(1 - floor * START * (1 - INTEREST * (24 - month)) / wealth, 0.0)
    shares = min(multiple * cushion, 1.0) * (1 - caution * stressed)
    hedge = (1 - shares) * gold * stressed
    target = (shares, 1 - shares - hedge, hedge)
    moved = [now + speed * (aim - now) for now, aim in zip(weights, target, strict=True)]
    return np.array([min(max(weight, 0.0), 1.0) for weight in moved], np.float32)
