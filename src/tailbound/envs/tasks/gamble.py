"""Random costs: the best policy takes the large risk only while its budget can absorb it."""

from tailbound.envs.tasks import HORIZONS, Task
from tailbound.envs.tasks.bets import Bet, repeated_choice

BETS = [
    Bet(reward=0, cost=0),
    Bet(reward=1, cost=1, chance=0.5),
    Bet(reward=1.5, cost=5, chance=0.1),
]

TASK = Task(
    summary="twenty bets with random costs",
    make=lambda: repeated_choice(BETS, HORIZONS["gamble"]),
    constraint="cvar(cost, 0.9) <= 8",
    steps=3_000_000,
    settings={"width": 32},
)
