"""Setting the dial of a policy that serves many limits, on a few rounds of validation episodes.

Each round moves the dial by how far the verdict is forecast to miss (Robbins and Monro, 1951).
Rounds at nearby dials are pooled, so that almost every episode counts towards the final choice.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tailbound.judge.choose import Choice
from tailbound.learn.priced.charges import free_budget, lightness, share_over
from tailbound.learn.priced.relabel import BAND
from tailbound.learn.priced.steering import DEAREST
from tailbound.policy.policy import Policy, priced
from tailbound.policy.priced import Dial, has_budget, is_free
from tailbound.risk.check import means_never
from tailbound.risk.constraint import Constraint, Objective, limits_of, objective_of
from tailbound.risk.forecast import forecast
from tailbound.risk.history import History
from tailbound.risk.measures import Floats
from tailbound.risk.totals import Total
from tailbound.rollout.segment import Episodes, histories_beside

AIMED_MARGIN, LEAST_MARGIN = 1.3, 0.95
"""Room for the luck of both samples, in one-sided 95% margins of their difference."""
Z = 1.645
POOLED = 5
"""About this many rounds end up near the dial that is chosen."""
NEAR = 0.5
"""Rounds are pooled if their dials should differ by less than this many deviations of the loss."""
NUDGE = 0.15
"""A tail that rests on the limit has no slack to show, so a slightly bolder dial is tried."""


class Attempt(NamedTuple):
    policy: Policy
    dial: Dial
    played: Episodes


class Outlook(NamedTuple):
    """For one constraint at one dial. Errors are in about the log price that would remove them."""

    error: float
    """How far the verdict's bound would be past the limit, with the aimed margin."""
    passes: bool
    excess: float
    """How far the risk may well be past the limit, relative to it."""


class Pool(NamedTuple):
    """The rounds near one dial."""

    played: Episodes
    spreads: Floats
    """The deviation that each loss's tail shows. A unit of log price moves a risk by about that."""
    safer: Floats
    """How much safer the dial should be than their average, in those units."""
    histories: dict[Total, History]


@dataclass(frozen=True)
class Calibration:
    constraints: Sequence[Constraint]
    totals: tuple[Total, ...]
    episodes: int
    """How many the verdict will play."""
    training: Sequence[Episodes]
    """Late training episodes, in stages. They show how large one step or one episode can be."""

    def choose(
        self, policy: Policy, start: Dial, play: Callable[[Policy, int], Episodes], count: int
    ) -> Choice:
        """The best objective that should pass the verdict, or else the lowest risk.

        `play(policy, index)` gives the episodes of one of `count` rounds.
        """
        memory, rounds = priced(policy), list[Attempt]()
        trained = np.asarray(memory.dial.log_prices)
        cheapest, dearest = trained - BAND, np.minimum(trained + BAND, DEAREST)
        # A limit that was out of reach while exploring may be within reach of the greedy policy.
        most = [
            math.inf if c.counts_episodes or is_free(c) else c.threshold for c in self.constraints
        ]
        # Pyright takes a minute to infer NumPy's types round this loop, so they are left open.
        dial: Any = start._replace(budgets=np.minimum(start.budgets, most))
        gains: Any = np.ones(len(trained))
        signs: Any = np.zeros(len(trained))
        for index in range(count):
            dialled = replace(policy, memory=memory.at(Dial(*map(jnp.float32, dial))))
            rounds.append(own := Attempt(dialled, dial, play(dialled, index)))
            pool = self._pool(own, rounds)
            errors: Any = np.clip([outlook.error for outlook in self._outlooks(own, pool)], -1, 1)
            gains, signs = _next_gains(gains, errors * signs), np.sign(errors)
            excesses, at_the_top = errors * pool.spreads, dial.log_prices >= dearest
            each = zip(self.constraints, dial.budgets, excesses, at_the_top, strict=True)
            wanted = [_wanted_budget(c, self._losses(c, pool.played), *rest) for c, *rest in each]
            # A price falls more slowly than it rises, as just under a safe one may lie a cliff.
            moves: Any = np.where(errors < 0, 0.6, 0.8) * (gains * errors).clip(-1, 1)
            log_prices = (dial.log_prices + moves).clip(cheapest, dearest)
            moves = np.minimum(gains / 2, 1) * (wanted - dial.budgets)
            dial = Dial(log_prices, dial.budgets + moves)
        best = max(reversed(rounds), key=lambda own: self._rank(own, self._pool(own, rounds)))
        limits = limits_of(self.constraints)
        within = all(c.risk(self._column(c, best.played)) <= c.allowed for c in limits)
        number = next(number for number, each in enumerate(rounds, 1) if each is best)
        return Choice(
            best.policy, best.played, self._histories(best.played, rounds), within, number
        )

    def _rank(self, own: Attempt, pool: Pool) -> tuple[bool, float]:
        outlooks = self._outlooks(own, pool)
        if all(outlook.passes for outlook in outlooks):
            objective = objective_of(self.constraints)
            return True, objective.merit(self._column(objective, pool.played))
        return False, -max(outlook.excess for outlook in outlooks)

    def _pool(self, own: Attempt, rounds: Sequence[Attempt]) -> Pool:
        every = _joined([each.played for each in rounds])
        spreads = [
            self._losses(c, own.played).std() * lightness(c, self._losses(c, every))
            for c in self.constraints
        ]
        spreads = np.maximum(np.array(spreads, float), np.asarray(priced(own.policy).grains) / 2)
        offsets = np.array([own.dial]) - np.array([each.dial for each in rounds])
        offsets[:, 1] /= -spreads
        near, safer = np.abs(offsets).sum(1).max(1) < NEAR, offsets.sum(1)
        for c, by in zip(self.constraints, safer.T, strict=True):
            # Under a budget in whole units, a bolder dial's breach is a choice and not bad luck.
            worst = np.array([self._losses(c, each.played).max() for each in rounds])
            if self._losses(c, own.played).max() == c.threshold and not c.counts_episodes:
                near &= (worst <= c.threshold) | (by <= 0)
        played = _joined([each.played for each in compress(rounds, near)])
        return Pool(played, spreads, safer[near].mean(0), self._histories(played, rounds))

    def _outlooks(self, own: Attempt, pool: Pool) -> list[Outlook]:
        return [
            _outlook(
                c,
                self._column(c, own.played),
                self._column(c, pool.played),
                pool.histories[c.total],
                self.episodes,
                *rest,
            )
            for c, *rest in zip(self.constraints, pool.spreads, pool.safer, strict=True)
        ]

    def _histories(self, played: Episodes, rounds: Sequence[Attempt]) -> dict[Total, History]:
        others = [*self.training, *(each.played for each in rounds)]
        return histories_beside(played, others, self.totals)

    def _column(self, constraint: Constraint, played: Episodes) -> Floats:
        return played.totals[:, self.totals.index(constraint.total)]

    def _losses(self, constraint: Constraint, played: Episodes) -> Floats:
        return constraint.losses(self._column(constraint, played))


def _next_gains(gains: Floats, agreement: Floats) -> Floats:
    """A gain grows until the dial first overshoots, and falls whenever it does (Kesten, 1958)."""
    growing = np.where((agreement > 0) & (gains >= 1), 1.4 * gains, gains)
    return np.where(agreement < 0, 0.7 * np.minimum(gains, 1), growing)


def _outlook(
    c: Constraint,
    own: Floats,
    pool: Floats,
    history: History,
    episodes: int,
    spread: float,
    safer: float,
) -> Outlook:
    if isinstance(c, Objective):
        return Outlook(0.0, True, -math.inf)
    risk, upper, noise, passing = forecast(c, pool, history, episodes)
    if c.counts_episodes and c.allowed:  # a sample with no breach does not show that there is none
        noise = Z * math.sqrt(max(risk, 1 / len(pool)) / episodes)
    elif noise:  # nor does a light tail in a small sample show that the tail is light
        noise = max(noise, Z * spread / math.sqrt(episodes * c.tail_share))
    luck = noise * math.sqrt(1 + episodes / len(pool))
    scale = (3 * c.allowed or 1.0) if c.counts_episodes else spread
    # Only noise lets nearby dials stand for each other.
    over = upper - passing - min(max(safer * scale, -luck), luck)
    unlike = c.risk(own) - noise * math.sqrt(episodes / len(own)) > passing
    passes = over + LEAST_MARGIN * luck <= 0 and not unlike
    # It aims for the margin that it will need in the end, when more rounds have been pooled.
    final_luck = noise * math.sqrt(1 + episodes / max(len(pool), POOLED * len(own)))
    error = (over + AIMED_MARGIN * final_luck) / scale
    if means_never(c, history):
        error = 1.0 if risk > c.allowed else max(error, -0.5)
    elif passes and risk == c.allowed:
        error = -NUDGE
    elif not (passes or noise):  # all of the tail is on one value, which a small move leaves alone
        error = max(error, 1.0)
    elif c.counts_episodes:  # a price divides a chance, and does not subtract from it
        error = 0.4 * math.log(max(1 + 3 * error, 1e-3))
    # The spread stands in for the noise, which a small sample of a tail can miss altogether.
    doubt = Z * scale / math.sqrt(len(pool) * c.tail_share)
    return Outlook(error, passes, (risk + doubt - c.allowed) / (abs(c.allowed) or scale))


def _wanted_budget(
    c: Constraint, losses: Floats, budget: float, excess: float, dearest: bool
) -> float:
    """Slack raises it. An excess takes it under the value at risk, as a policy that
    stops at its budget will follow. If no price helps, the value at risk gives the least risk."""
    if is_free(c):
        return free_budget(c, losses.astype(np.float32), 1.0).item()
    if c.counts_episodes or not has_budget(c):
        return budget
    at_risk = np.quantile(losses, 1 - share_over(c)).item()
    if excess <= 0 or at_risk == losses.max():  # such a tail rests on the budget
        return budget - excess
    if dearest and at_risk > budget:
        return at_risk - 0.1 * excess
    return min(max(at_risk - excess / 4, budget - excess), budget)


def _joined(plays: Sequence[Episodes]) -> Episodes:
    totals, lowest, highest = ([getattr(p, name) for p in plays] for name in Episodes._fields[:3])
    return Episodes(np.concatenate(totals), np.stack(lowest).min(0), np.stack(highest).max(0))
