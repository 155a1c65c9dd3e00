"""The budget of an objective with no limit beside it, by a compass search on shared seeds.

Training leaves it at the value at risk, which is best for that policy (Rockafellar and Uryasev,
2000). But a policy follows its budget, so another pair of the two may be better still.
"""

from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from tailbound.policy.policy import Policy, priced
from tailbound.risk.constraint import Objective
from tailbound.risk.objective import advantage, as_trained, difference
from tailbound.rollout.segment import Episodes


def best_budget(
    policy: Policy,
    objective: Objective,
    column: int,
    play: Callable[[Policy], Episodes],
    count: int,
) -> list[tuple[Policy, Episodes]]:
    """The plays of `count` budgets, the best first. It moves only for a gain that is no luck."""
    memory, plays = priced(policy), dict[float, tuple[Policy, Episodes]]()

    def totals(budget: float) -> np.ndarray:
        if budget not in plays:
            dial = memory.dial._replace(budgets=jnp.float32([budget]))
            plays[budget] = (dialled := replace(policy, memory=memory.at(dial))), play(dialled)
        return plays[budget][1].totals[:, column]

    best = float(memory.dial.budgets[0])
    first = totals(best)
    step = max(float(first.std()), float(memory.grains[0]) / 2) / 2
    # Under a quantile of whole units, the policy has learnt only the budgets midway between them.
    halves = objective.counts_episodes and first.any() and (first == first.round()).all()
    for turn in range(4 * count):
        if len(plays) == count:
            break
        tried = best + step * (-1) ** (turn + 1) * (1, 2, 0.5)[turn // 2 % 3]
        tried = round(tried - 0.5) + 0.5 if halves else tried
        compared = as_trained(objective)
        if advantage(compared, difference(compared, totals(tried), totals(best))) > 0:
            best = tried
    return [plays.pop(best), *plays.values()]
