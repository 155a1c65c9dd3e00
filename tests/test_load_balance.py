import heapq
from collections import deque
from fractions import Fraction

import jax
import numpy as np
import pytest
from scipy import stats

import tailbound as tb
from tailbound.envs.tasks.load_balance import BudgetAware, LoadBalance, arrival, earliest_finish

RATES = [Fraction(15 + 10 * i, 100) for i in range(10)]


def job_seconds(times, sizes, servers):
    """Park's reward: the integral of the number of jobs in the system, event by event."""
    events = [(time, job, False) for job, time in enumerate(times)]
    queues, area, clock = [deque() for _ in RATES], 0, 0
    while events:
        time, job, leaving = heapq.heappop(events)
        area, clock = area + (time - clock) * sum(map(len, queues)), time
        queue = queues[servers[job]]
        queue.popleft() if leaving else queue.append(job)
        if queue and (leaving or len(queue) == 1):
            heapq.heappush(events, (time + sizes[queue[0]] // RATES[servers[job]], queue[0], True))
    return area


@pytest.mark.parametrize("seed", range(3))
def test_the_queue_agrees_with_an_event_simulation(seed):
    env, keys = LoadBalance(), jax.random.split(jax.random.key(seed), 201)
    servers = np.random.default_rng(seed).choice(10, 200, p=np.array(RATES, float) / 6)

    def step(state, row):
        state, reward, _, info = env.step(state, *row)
        return state, (reward, info["cost"])

    rewards, costs = jax.lax.scan(step, env.reset(keys[0]), (servers, keys[1:]))[1]
    gaps, sizes = np.array(jax.vmap(arrival)(keys[:200]), int).tolist()
    area = job_seconds(np.cumsum(gaps).tolist(), sizes, servers)
    assert rewards.sum() == pytest.approx(-area / 200, rel=1e-5)
    assert costs.sum() == pytest.approx(np.array(RATES, float)[servers] @ sizes / 1000, rel=1e-5)


def test_the_job_stream_is_parks_with_a_cap():
    gaps, sizes = np.array(jax.vmap(arrival)(jax.random.split(jax.random.key(0), 100_000)))
    for values, truth in [(gaps, stats.expon(scale=55)), (sizes, stats.pareto(1.5, scale=100))]:
        for level in (10, 101, 200, 1000):
            assert np.mean(values < level) == pytest.approx(truth.cdf(level), abs=0.005)
    assert (sizes.min(), sizes.max()) == (100, 10_000)


@pytest.mark.slow
def test_the_plain_rule_breaks_the_budget_and_the_aware_one_pays_to_keep_it():
    plain, aware = (
        tb.evaluate(rule, "load-balance", episodes=50, quiet=True)
        for rule in (earliest_finish, BudgetAware())
    )
    assert 0.75 <= np.mean(plain.totals["cost"] > 40) < 1
    assert aware.totals["cost"].max() <= 40
    assert aware.mean_return < plain.mean_return


@pytest.mark.slow
def test_tail_ppo_keeps_the_budget_and_beats_the_aware_rule():
    verdict = tb.train("load-balance", quiet=True).verdict
    assert verdict.status == "met"
    assert verdict.mean_return > tb.evaluate(BudgetAware(), "load-balance", quiet=True).mean_return
