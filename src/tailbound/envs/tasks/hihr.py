"""High income, high risk: a reconstruction of the example in RAC, section 3.

One state is visited again and again, so only a policy with memory can tell the visits apart.
"""

from tailbound.envs.tasks import HORIZONS, Task
from tailbound.envs.tasks.bets import Bet, repeated_choice

BETS = [Bet(reward=5, cost=5), Bet(reward=1, cost=1)]

TASK = Task(
    summary="one state visited five times, where only memory helps",
    make=lambda: repeated_choice(BETS, HORIZONS["hihr"], shows_step=False),
    constraint="cvar(cost, 0.9) <= 15",
    steps=3_000_000,
    settings={"width": 32},
)
