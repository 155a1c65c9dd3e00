"""The price of safety of one policy that serves many limits."""

from dataclasses import replace
from itertools import product

import numpy as np

from tailbound.policy.policy import Policy, priced
from tailbound.policy.priced import has_budget
from tailbound.reports.look import BLUE, FAINT, add_legend, mark_limit, new_axes
from tailbound.reports.page import Chart
from tailbound.risk.constraint import MEAN_RETURN, Constraint
from tailbound.risk.grammar import parse_objective
from tailbound.rollout.backend import Backend
from tailbound.rollout.seeds import Purpose, Seeds

STEPS, FEWEST_EPISODES, MOST_EPISODES = 150_000, 20, 1024
"""These limit what it plays: the steps at all the dials together, and the episodes at each."""


def chart(backend: Backend, policy: Policy, c: Constraint, cover: tuple[float, float]) -> Chart:
    """It turns the dial of the first constraint, `c`, and leaves the others as they are."""
    memory, env_info = priced(policy), backend.env_info
    goal = parse_objective(policy.origin.objective)
    if has_budget(c) and not c.counts_episodes:
        limits = np.r_[np.linspace(cover[0], c.limit, 3), np.linspace(c.limit, cover[1], 3)[1:]]
        turns = list(product([-1.0, 0.0, 1.0], c.sign * (limits - c.limit)))
    else:
        turns = [(price, 0.0) for price in np.linspace(-2, 2, 9)]
    affordable = MOST_EPISODES if env_info.cheap_steps else STEPS // len(turns) // env_info.horizon
    episodes = min(max(affordable, FEWEST_EPISODES), MOST_EPISODES)

    def outcome(turn: tuple[float, ...]) -> tuple[float, float]:
        dial = memory.dial._make(x.at[0].add(by) for x, by in zip(memory.dial, turn, strict=True))
        turned = replace(policy, memory=memory.at(dial))
        totals = backend.play(turned, episodes, Seeds(0, Purpose.VALIDATION)).totals
        risk, gain = (g.estimate(totals[:, env_info.totals.index(g.total)]) for g in (c, goal))
        return risk, gain

    points = np.array([*map(outcome, turns)])
    good = np.array([1, -1 if goal.is_ceiling else 1])
    front, plain = good * efficient(good * points, c), goal == MEAN_RETURN
    axes = new_axes(c.quantity, "mean return" if plain else goal.quantity)
    (every,) = axes.plot(*points.T, "o", color=FAINT, ms=3, label="a price and a budget")
    (best,) = axes.plot(*front.T, "o-", color=BLUE, ms=4, label="the best of them")
    add_legend(axes, [best, every, mark_limit(axes, c.limit, True)])
    caption = (
        f"This one policy at other settings, on the same {episodes:,} episodes each. These are "
        "estimates: tailbound retarget sets it for a limit, with a margin, and gives a verdict."
    )
    return Chart(f"{'Return' if plain else 'The objective'} against the risk", caption, axes.figure)


def efficient(points: np.ndarray, c: Constraint) -> np.ndarray:
    """The pairs (risk, return) that no safer one matches, the safest first."""
    ordered = points[np.lexsort([-points[:, 1], points[:, 0] if c.is_ceiling else -points[:, 0]])]
    return ordered[ordered[:, 1] > np.r_[-np.inf, np.maximum.accumulate(ordered[:-1, 1])]]
