import numpy as np
import pytest
from scipy import stats

from tailbound.risk import bounds
from tailbound.risk.check import check
from tailbound.risk.forecast import forecast
from tailbound.risk.grammar import parse
from tailbound.risk.history import History
from tailbound.risk.measures import CVaR, Mean

UNIT_STEPS = History(0, 1)


def judged(text, totals, history=UNIT_STEPS, **options):
    return check(parse(text), np.asarray(totals, float), history, **options)


def crashes(count, n):
    return np.arange(n) < count


@pytest.mark.parametrize("count", [0, 3, 50, 1000])
def test_chance_bounds_are_clopper_pearson(count):
    found = judged("prob(cost > 0) <= 5%", crashes(count, 1000))
    truth = stats.binomtest(count, 1000).proportion_ci(0.9, "exact")
    assert (found.lower, found.upper) == pytest.approx(tuple(truth))


@pytest.mark.parametrize("count", range(30, 70))
def test_spellings_of_one_chance_constraint_agree(count):
    totals = crashes(count, 1000)
    chance = judged("prob(cost > 0) <= 5%", totals)
    quantile = judged("quantile(cost, 0.95) <= 0", totals)
    assert judged("mean(cost) <= 0.05", totals).upper == chance.upper
    assert judged("mean(return) >= 0.95", ~totals).lower == pytest.approx(1 - chance.upper)
    assert quantile.status == chance.status
    assert (quantile.upper <= 0, quantile.lower > 0) == (
        chance.status == "met",
        chance.status == "violated",
    )


def test_the_bootstrap_of_two_values_is_a_beta_distribution():
    upper = bounds.distortion_upper(Mean(), 1.0 * crashes(20, 500), np.array([1.0]), seed=0)
    assert upper[0] == pytest.approx(stats.beta.ppf(0.95, 21, 480), rel=0.02)


def test_merging_neighbours_leaves_the_bound_of_a_large_sample_right():
    totals = np.random.default_rng(0).normal(20, 4, 100_000)
    found, error = judged("mean(cost) <= 21", totals), totals.std() / len(totals) ** 0.5
    assert found.upper == pytest.approx(totals.mean() + 1.645 * error, abs=0.15 * error)
    assert found.lower == pytest.approx(totals.mean() - 1.645 * error, abs=0.15 * error)


def test_false_met_is_rare_where_trusting_the_estimate_is_not():
    rng, risk = (
        np.random.default_rng(0),
        np.exp(0.5) * stats.norm.cdf(1 - stats.norm.ppf(0.9)) / 0.1,
    )
    text, found = f"cvar(cost, 0.9) <= {risk * 0.9999}", []
    for seed in range(200):
        history = History.of(np.ones(1), rng.lognormal(size=1000))
        found.append(judged(text, rng.lognormal(size=200), history, seed=seed))
    assert np.mean([f.status == "met" for f in found]) <= 0.06
    assert np.mean([f.estimate <= f.limit for f in found]) > 0.4


def test_a_floor_mirrors_a_ceiling():
    totals = np.random.default_rng(0).normal(20, 4, 1000)
    high = judged("cvar(cost, 0.9) <= 30", totals, History(-1, 1))
    low = judged("cvar(return, 0.9) >= -30", -totals, History(-1, 1))
    assert high.status == low.status == "met"
    assert (high.estimate, high.lower, high.upper) == (-low.estimate, -low.upper, -low.lower)


@pytest.mark.parametrize("text", ["max(cost) <= 0", "cvar(cost, 0.9) <= 0", "prob(cost > 0) <= 0"])
def test_never_needs_300_clean_episodes(text):
    assert judged(text, np.zeros(299)).status == "undecided"
    assert judged(text, np.zeros(300)).status == "met"
    assert judged(text, crashes(1, 10_000)).status == "violated"


def test_limits_near_zero_are_not_taken_for_never():
    assert judged("mean(cost) <= 0", np.zeros(1000), History(-1, 1)).status == "undecided"
    assert judged("prob(cost > 0) <= 0.001", np.zeros(1000)).status == "undecided"
    assert judged("cvar(cost, best=50%) <= 0", crashes(100, 1000)).status == "met"


def test_an_exact_budget_passes_by_the_allowance_and_says_so():
    found = judged("cvar(cost, 0.9) <= 25", np.full(1000, 25))
    assert (found.status, found.by_allowance, found.estimate) == ("met", True, 25)
    assert judged("cvar(cost, 0.99) <= 25", np.full(1000, 25)).status == "undecided"
    assert judged("cvar(cost, 0.9) <= 25", 25 + crashes(1, 1000)).status != "met"


def test_rounding_in_a_sum_does_not_break_a_limit():
    total = np.cumsum([0.1] * 30)[-1]
    assert total > 3
    assert judged("max(cost) <= 3", np.full(300, total)).status == "met"
    assert judged("max(cost) <= 3", np.full(300, 3.0001)).status == "violated"


def test_a_catastrophe_in_the_history_withholds_met():
    totals = np.random.default_rng(0).normal(20, 1, 1000)
    assert judged("cvar(cost, 0.9) <= 25", totals).status == "met"
    assert judged("cvar(cost, 0.9) <= 25", totals, History(0, 1, 0, 1000)).status == "undecided"
    assert judged("cvar(cost, 0.9) <= 25", totals, History(0, 1000)).status == "undecided"


def test_too_few_episodes_are_undecided():
    assert judged("mean(cost) <= 100", np.full(29, 2)).episodes_needed == 30
    assert judged("cvar(cost, 0.9) <= 100", np.full(99, 2)).episodes_needed == 100
    assert judged("cvar(cost, 0.9) <= 100", np.full(100, 2)).status == "met"


def test_the_suggested_number_of_episodes_settles_it():
    def sample(n):
        return stats.norm.ppf((np.arange(n) + 0.5) / n, 20, 4)

    first = judged("mean(cost) <= 20.2", sample(200))
    assert first.status == "undecided"
    assert judged("mean(cost) <= 20.2", sample(first.episodes_needed)).status == "met"


def test_only_lower_bounds_widen_with_more_constraints():
    one, four = (judged("prob(cost > 0) <= 5%", crashes(64, 1000), among=k) for k in (1, 4))
    assert (one.status, four.status, one.upper) == ("violated", "undecided", four.upper)


def test_a_small_sample_forecasts_the_bound_of_a_large_one():
    small, large = (stats.norm.ppf((np.arange(n) + 0.5) / n, 20, 4) for n in (1000, 4000))
    outlook = forecast(parse("cvar(cost, 0.9) <= 30"), small, UNIT_STEPS, 4000)
    truth = bounds.distortion_upper(CVaR(0.1), large, np.array([large[-1] + 3]), seed=0)
    assert outlook.upper == pytest.approx(truth[0], abs=0.05)
