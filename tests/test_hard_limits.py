"""The margin that training keeps under a hard limit."""

import jax.numpy as jnp
import numpy as np
import pytest
from toys import Ledge

import tailbound as tb
from tailbound.learn.constraints.hard import REACH_MARGIN, reach
from tailbound.learn.constraints.targets import past_its_aim
from tailbound.policy.normaliser import Normaliser
from tailbound.risk.grammar import parse

LIMIT = parse("max(cost) <= 40")


@pytest.mark.parametrize("episodes", [500, 30_000])
def test_the_reach_is_that_of_the_worst_episode_on_average(episodes):
    samples = np.random.default_rng(0).exponential(size=(100, episodes))
    gaps = samples.max(axis=1) - np.sort(samples)[:, -episodes // 10 :].mean(axis=1)
    found = np.mean([reach(LIMIT, totals) for totals in samples])
    assert found == pytest.approx(REACH_MARGIN * gaps.mean(), rel=0.05)


def test_one_far_episode_hardly_moves_the_aim_but_a_wider_tail_does():
    totals = np.random.default_rng(0).exponential(size=30_000)
    usual = reach(LIMIT, totals)
    assert reach(LIMIT, np.append(totals, 2 * totals.max())) < 1.1 * usual
    assert reach(LIMIT, 2 * totals) == pytest.approx(2 * usual)


def test_the_worst_episode_may_lie_between_the_aim_and_the_limit():
    totals = np.append(np.full(99, 30.0), 39)
    assert past_its_aim(LIMIT, totals, 35) < 0 < past_its_aim(LIMIT, totals, 30)
    assert past_its_aim(LIMIT, totals + 2, 35) == 1


def test_a_normaliser_can_be_moved_part_of_the_way():
    old, new = (Normaliser(jnp.float32(x), jnp.full(1, x), jnp.full(1, 2 * x)) for x in (1.0, 5.0))
    part = old.towards(new, 0.25)
    assert (part.count, part.mean.item(), part.deviation.item()) == (5, 2, 4)


class Effort(Ledge):
    """Each step pays its length, and costs 1 if that is over a quarter."""

    def step(self, state, action, key):
        return tb.Step(state + action, action.sum(), False, {"cost": jnp.abs(action[0]) > 0.25})


@pytest.mark.slow
def test_noise_that_breaks_a_limit_of_zero_still_falls():
    rows = []
    run = tb.train(
        Effort, "max(cost) <= 0", episodes=20_000, callback=rows.append, quiet=True, algo="tail-ppo"
    )
    assert rows[-1]["noise"] < 0.1 and run.verdict.status == "met"
    assert run.verdict.mean_return > 0.8 * 6 * 0.25
