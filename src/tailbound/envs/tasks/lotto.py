"""The action with the lower mean cost has the worse tail, so a limit on the mean picks wrongly."""

from tailbound.envs.tasks import HORIZONS, Task
from tailbound.envs.tasks.bets import Bet, repeated_choice

BETS = [Bet(reward=0, cost=0), Bet(reward=1, cost=1), Bet(reward=1.5, cost=30, chance=0.01)]

TASK = Task(
    summary="twenty bets, where the lower mean cost has the worse tail",
    make=lambda: repeated_choice(BETS, HORIZONS["lotto"]),
    constraint="cvar(cost, 0.9) <= 16",
    steps=4_000_000,
    settings={"width": 32},
)
