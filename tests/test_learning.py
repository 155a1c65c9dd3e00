"""Whole runs against exact optima. Each has a control that must fail."""

import pytest
from gamble import Gamble

import tailbound as tb

BEST_GAMBLE = 18.0177


def verdict(*arguments, **options):
    return tb.train(*arguments, quiet=True, **options).verdict


@pytest.mark.parametrize(
    ("task", "least"),
    [
        ("gamble", 0.95 * BEST_GAMBLE),
        pytest.param("hihr", 0.95 * 13.2, marks=pytest.mark.slow),
        pytest.param("lotto", 0.9 * 16, marks=pytest.mark.slow),
    ],
)
def test_tail_ppo_keeps_the_limit_near_the_optimum(task, least):
    found = verdict(task)
    assert found.status == "met"
    assert found.mean_return >= least


def test_ppo_takes_every_risk_and_is_violated():
    found = verdict("gamble", algo="ppo", steps=300_000)
    assert (found.status, found.mean_return) == ("violated", 30)


@pytest.mark.slow
def test_ppo_lag_holds_the_mean_and_so_breaks_the_tail():
    found = verdict("gamble", algo=tb.PPOLag("pid"))
    assert found.status == "violated"
    assert found.totals["cost"].mean() <= 8.1
    assert found.mean_return >= 0.9 * 24


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["quantile(cost, 0.95) <= 8", "max(cost) <= 8"])
def test_other_measures_are_met(limit):
    found = verdict("gamble", limit)
    assert found.status == "met"
    assert found.mean_return >= 0.9 * BEST_GAMBLE  # that optimum never goes over


@pytest.mark.slow
def test_a_gymnasium_environment_in_other_units():
    units = {"cost_unit": 100, "reward_unit": 0.01}
    found = verdict(Gamble, "cvar(cost, 0.9) <= 800", env_kwargs=units)
    assert found.status == "met"
    assert found.mean_return >= 0.95 * BEST_GAMBLE * 0.01


@pytest.mark.slow
def test_an_impossible_limit_is_violated_at_the_least_risk():
    found = verdict("tws", "cvar(cost, 0.9) <= 20", steps=1_000_000)
    assert (found.status, found.checks[0].estimate) == ("violated", 25)
