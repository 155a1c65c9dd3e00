"""Batches from the replay, each decision under a price and a budget drawn afresh.

Neither affects the simulator, so every step teaches every limit, as in hindsight replay
(Andrychowicz et al., 2017).
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tailbound.learn.constraints.objective import still_to_come
from tailbound.learn.priced.charges import is_charged_at_the_end, is_soft, psi
from tailbound.learn.priced.replay import Replay, usable
from tailbound.learn.priced.scales import Scales
from tailbound.learn.problem import Problem
from tailbound.policy.policy import Policy, priced
from tailbound.policy.priced import Dial, Priced, covered, has_budget, is_free
from tailbound.risk.constraint import Constraint, Objective
from tailbound.risk.measures import Chance
from tailbound.risk.totals import RunningTotals

BAND = math.log(8)
"""Prices are drawn within this of the log price that training acts at."""


class RelabelledBatch(NamedTuple):
    """The target of each stream is `gains + discounts · value(following)`."""

    inputs: Array
    samples: Array
    gains: Float[Array, "batch streams"]
    discounts: Float[Array, "batch streams"]
    following: Array
    known: Float[Array, " batch"]
    """0 for a decision whose outcome was cut off."""
    weights: Float[Array, "batch streams"]
    """(1, −λ), or (0, −λ, −1) with an objective, scaled to a length of 1."""
    advice: Array | None = None
    """The teacher's greedy samples, if there is one."""


class Relabeller(NamedTuple):
    problem: Problem
    policy: Policy
    scales: Scales
    spreads: Float[Array, " constraints"]
    """The deviation of each loss in the latest episodes."""
    whole_units: Bool[Array, " constraints"]
    """Whether those were all whole numbers."""
    discount: float
    floor: float
    lookahead: int
    teacher: Policy | None = None
    width: Array | None = None
    """That of an objective's soft hinge."""

    def batch(self, replay: Replay, count: int, key: PRNGKeyArray) -> RelabelledBatch:
        problem, (place_key, dial_key) = self.problem, jax.random.split(key)
        rows, slots = replay.places(count, self.lookahead + 1, place_key)
        run = jax.tree.map(lambda x: x[rows, slots], replay.decisions)
        used = usable(run, problem.repeat)
        taken, each = used.sum(0), jnp.arange(count)

        columns = np.array([problem.column(c) for c in problem.constraints], int)
        totals, seen = run.before.totals[..., columns], run.before.seen[..., columns]
        memory = self._drawn(totals[0], dial_key)

        def raw_inputs(at: Array | int) -> Array:
            so_far = RunningTotals(run.before.steps[at, each], totals[at, each], seen[at, each])
            observed = replay.observations[rows[at, each], slots]
            recalled = memory.recall(so_far, jnp.zeros(0))
            return jnp.concatenate([observed, recalled], -1)

        units, whole = self.scales.units(problem), run.whole[:-1, :, None]
        at_the_end = np.array([*map(is_charged_at_the_end, problem.constraints)], bool)
        read = jnp.maximum(seen[1:], whole)
        before = memory.excess(totals[:-1], seen[:-1])
        after = memory.excess(run.after[:-1][..., columns], read)
        if problem.has_objective:
            last = problem.constraints[-1], self.scales.losses.value[-1]
            ahead, steps = partial(still_to_come, problem, *last), run.before.steps[:-1]
            before = before.at[..., -1].add(ahead(steps))
            after = after.at[..., -1].add(ahead(steps + problem.repeat) * ~whole[..., 0])
        before, after = (psi(memory, x, units[1:], self.floor, self.width) for x in (before, after))
        costs = jnp.where(at_the_end, whole * after, after - before)
        streams = jnp.concatenate([run.rewards[:-1, :, None] / units[0], costs], -1)

        rates = np.where([False, *at_the_end], 1, self.discount).astype(np.float32)
        powers = rates ** np.arange(self.lookahead + 1, dtype=np.float32)[:, None]
        gains = jnp.sum(used[..., None] * powers[:-1, None] * streams, 0)
        discounts = jnp.asarray(powers)[taken] * ~(used[..., None] & whole).any(0)
        baselines = self.scales.baseline(problem, run.before.steps, self.discount) / units[0]
        gains = gains.at[:, 0].add(discounts[:, 0] * baselines[taken, each] - baselines[0])
        rewarded = jnp.full((count, 1), float(not problem.has_objective))
        weights = jnp.concatenate([rewarded, -jnp.exp(memory.dial.log_prices)], -1)
        weights /= jnp.linalg.norm(weights, axis=-1, keepdims=True)
        inputs, following = (self.policy.normaliser(raw_inputs(at)) for at in (0, taken))
        advice = None
        if teacher := self.teacher:
            outputs, zero = teacher.outputs(raw_inputs(0)), jnp.zeros_like(run.samples[0])
            advice = teacher.distribution.sample(outputs, zero, jnp.zeros(()))
        return RelabelledBatch(
            inputs, run.samples[0], gains, discounts, following, used[0], weights, advice
        )

    def _drawn(self, totals: Float[Array, "batch constraints"], key: PRNGKeyArray) -> Priced:
        """Half of the budgets lie near the present one, and half anywhere in the cover."""
        memory, constraints = priced(self.policy), self.problem.constraints
        price, place, near, spent = jax.random.uniform(key, (4, *totals.shape), minval=-1)
        centre, spreads = memory.dial.budgets, jnp.maximum(self.spreads, memory.grains)
        sums = np.array([c.total.kind == "sum" for c in constraints], bool)
        ends = np.array([self._cover(c) for c in constraints], np.float32).reshape(-1, 2).T
        free = np.array([*map(is_free, constraints)], bool)
        # A policy cannot read a level's budget finely where no limit gives it an origin.
        ends, spreads = jnp.where(free, centre, ends), spreads * np.where(free & ~sums, 0.25, 1)
        margins = spreads * np.where(sums, 1 + free, 3)
        low, high = jnp.minimum(ends[0], centre) - margins, jnp.maximum(ends[1], centre) + margins
        anywhere = low + (place + 1) / 2 * (high - low)
        budgets = jnp.where(near > 0, centre + place * spreads, anywhere)
        # Old policies spent far more than today's, so part of what they had spent is given back.
        signs = np.array([c.sign for c in constraints], np.float32)
        budgets += sums * jnp.maximum(spent, 0) * signs * totals
        # In whole units, budgets in between would blur the one at which the last unit is free.
        halves = np.array([c.counts_episodes and c.allowed > 0 for c in constraints]) / 2
        sharp = self.whole_units & ~np.array([*map(is_soft, constraints)], bool)
        budgets = jnp.where(sharp, jnp.round(budgets - halves) + halves, budgets)
        budgets = jnp.where(np.array([*map(has_budget, constraints)], bool), budgets, centre)
        price *= np.array([not isinstance(c, Objective) for c in constraints], bool)
        return memory.at(Dial(memory.dial.log_prices + BAND * price * jnp.abs(price), budgets))

    def _cover(self, c: Constraint) -> list[float]:
        """The least and the most budget. Twice a level, such as a temperature, is never met."""
        asked = None if isinstance(c.measure, Chance) else self.problem.cover
        if c.total.kind != "sum" and not asked:
            return [c.threshold] * 2
        return sorted(c.sign * end for end in covered(c.level, asked))
