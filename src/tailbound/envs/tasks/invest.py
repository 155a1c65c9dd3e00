"""A limit on the return itself: the best mean comes with rare, ruinous losses.

The market is calm or stormy, by a fresh toss at each step. Holding pays 1. A venture pays 4, and
may then lose 40. It has the better mean in either market.
"""

import numpy as np

from tailbound.envs.tabular import Tabular
from tailbound.envs.tasks import HORIZONS, Task

PAY, LOSS = (1, 4), 40
RUIN = np.array([[0, 0.0025], [0, 0.04]])
"""Its chance, by the market and the action."""


def make() -> Tabular:
    ruined, market, shape = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), (2, 2, 4)
    return Tabular(
        probability=np.where(ruined, RUIN[..., None], 1 - RUIN[..., None]) / 2,
        successor=np.broadcast_to(market, shape),
        reward=np.broadcast_to(np.subtract.outer(PAY, LOSS * ruined), shape).astype(float),
        cost=np.zeros(shape),
        start=np.full(2, 0.5),
        terminal=np.zeros(2, bool),
        horizon=HORIZONS["invest"],
    )


TASK = Task(
    summary="twenty investments, where the best on average can be ruinous",
    make=make,
    constraint="cvar(return, 0.9) >= 25",
    steps=3_000_000,
    settings={"width": 32},
)
