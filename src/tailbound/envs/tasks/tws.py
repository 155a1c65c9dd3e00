"""Two-way selection (RAC, section 7.1)."""

from tailbound.envs.tasks import HORIZONS, Task
from tailbound.envs.tasks.bets import Bet, repeated_choice

BETS = [Bet(reward=10, cost=10), Bet(reward=5, cost=5)]

TASK = Task(
    summary="five choices between a large and a small sure cost",
    make=lambda: repeated_choice(BETS, HORIZONS["tws"]),
    constraint="cvar(cost, 0.9) <= 40",
    steps=3_000_000,
    settings={"width": 32},
)
