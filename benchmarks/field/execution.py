"""A desk sells a block of shares in one day. Haste moves the price, and waiting risks it."""

import math
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

CONSTRAINT = "cvar(return, 0.9) >= -115000"
SEARCH = {
    "urgency": (0.0, 0.15),
    "follow": (0.4, 1.4),
    "lean": (0.0, 0.4),
    "rest": (0.0, 8.0),
    "lock": (-1.0, 1.0),
}

BLOCK, MOST = 200e3, 60e3  # shares, in all and in one step
HALF_SPREAD, IMPACT = 0.01, 0.6  # $ a share, and $ a share for selling a step's whole volume
LINGERS, FADES = 0.25, 0.6  # the share of an impact left after one step, and after each further one
DRIFT = 0.006  # $ a step for each unit of imbalance
AUCTION = 60e3  # the volume of the close (shares)
USUAL_VOLUME = 30e3 * (1 + 1.2 * (np.arange(40) / 19.5 - 1) ** 2)


class Execution(gym.Env):
    """One trading day in steps of ten minutes. What is left goes into the closing auction.

    The price has fat tails, a volatility that wanders, and a drift that follows the imbalance of
    the order book. The observation is the step, the shares left, the gain so far ($), the market's
    volume (shares a step), the volatility ($ a step), the imbalance, and what remains of the desk's
    own impact ($). The action is the shares to sell. The reward is the gain against the price at
    the open ($), with the shares left marked to the market.
    """

    horizon = 39

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (7,))
        self.action_space = gym.spaces.Box(0, MOST, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        rng = self.np_random
        busy, wild, imbalance = (
            np.array(list(accumulate(row, lambda x, e: 0.8 * x + 0.6 * e)))
            for row in rng.normal(size=(3, 40)).tolist()
        )
        volatility = 0.08 * np.exp(0.3 * wild)
        shocks = rng.standard_t(8, 40) * math.sqrt(6 / 8)
        self.moves = (DRIFT * imbalance + volatility * shocks).tolist()
        self.volumes = (USUAL_VOLUME * np.exp(0.3 * busy)).tolist()
        self.volatilities, self.imbalances = volatility.tolist(), imbalance.tolist()
        self.t, self.left, self.gain, self.dent = 0, BLOCK, 0.0, 0.0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        sold = min(max(float(action[0]), 0.0), MOST, self.left)
        impact = IMPACT * sold / self.volumes[self.t]
        left, dent = self.left - sold, FADES * self.dent + LINGERS * impact
        gain = left * self.moves[self.t] - sold * (HALF_SPREAD + self.dent + impact)
        self.t += 1
        over = self.t == self.horizon
        gain -= over * left * (dent + IMPACT * left / AUCTION)
        self.left, self.gain, self.dent = left, self.gain + gain, dent
        return self._observe(), gain, False, over, {}

    def _observe(self) -> np.ndarray:
        t = self.t
        market = [self.volumes[t], self.volatilities[t], self.imbalances[t]]
        return np.array([t, self.left, self.gain, *market, self.dent], np.float32)


def rule(
    observation: np.ndarray,
    urgency: float = 0.08141,
    follow: float = 0.734,
    lean: float = 0.06819,
    rest: float = 1.532,
    lock: float = -0.07661,
) -> np.ndarray:
    """An Almgren–Chriss schedule that follows the volume, and slows when buyers lead the book.

    It also slows by `rest` while its own impact is above the usual. Its `urgency` grows with the
    root of the volatility, and by the factor exp(`lock`) for each $100,000 lost so far.
    """
    step, left, gain, volume, volatility, imbalance, dent = map(float, observation)
    haste = 1e-3 + urgency * math.sqrt(volatility / 0.08) * math.exp(-lock * gain / 1e5)
    pace = haste / math.tanh(haste * (40 - step))
    tilt = (volume / 42e3) ** follow * math.exp(-lean * imbalance - rest * (dent - 0.03))
    return np.array([min(left * pace * tilt, left, MOST)], np.float32)
