"""The shape of the small tasks: the same choice among bets at every step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailbound.envs.tabular import Tabular


class Bet(NamedTuple):
    """An action with a sure reward, and a cost that falls due with some chance."""

    reward: float
    cost: float
    chance: float = 1.0


def repeated_choice(bets: Sequence[Bet], horizon: int, shows_step: bool = True) -> Tabular:
    """The same choice at every step. The state is the step number, or there is only one."""
    states = horizon if shows_step else 1
    shape = (states, len(bets), 2)
    following = np.minimum(np.arange(states) + 1, states - 1)
    return Tabular(
        probability=np.broadcast_to([[bet.chance, 1 - bet.chance] for bet in bets], shape),
        successor=np.broadcast_to(following[:, None, None], shape),
        reward=np.broadcast_to([[bet.reward] for bet in bets], shape),
        cost=np.broadcast_to([[bet.cost, 0.0] for bet in bets], shape),
        start=np.eye(states)[0],
        terminal=np.zeros(states, bool),
        horizon=horizon,
    )
