import json
import math
from dataclasses import asdict

import numpy as np
import pytest
from scipy import integrate, stats

from tailbound.judge.wording import describe_check
from tailbound.risk import bounds
from tailbound.risk.check import check
from tailbound.risk.forecast import forecast
from tailbound.risk.grammar import parse
from tailbound.risk.history import History
from tailbound.risk.measures import Cpw, CVaR, Mean, Wang
from tailbound.risk.peaks import peaks
from tailbound.risk.tail import heavy_tail, past_the_worst, reach

UNIT_STEPS = History(0, 1)


def judged(text, totals):
    return check(parse(text), totals, UNIT_STEPS)


def ideal(distribution, n=500):
    return distribution.ppf((np.arange(n) + 0.5) / n)


def pseudo_episode(ordered):
    return bounds.worse_than_seen(ordered, 1.0, -math.inf)


def mixed(rng, usual, rare, rate):
    return np.where(rng.random(len(usual)) < rate, rare, usual)


def test_the_likeliest_shape_is_scipys():
    ordered = np.sort(np.random.default_rng(0).pareto(2, 1000))
    truth = stats.genpareto.fit(peaks(ordered), floc=0)[0]
    assert heavy_tail(ordered).shape == pytest.approx(truth, abs=0.015)


@pytest.mark.parametrize("measure", [Mean(), CVaR(0.1), Wang(0.75), Wang(2), Cpw(0.71)])
def test_the_reach_is_the_measure_of_a_pareto_excess(measure):
    def weight(log_excess):
        chance = stats.genpareto.sf(math.exp(log_excess), 0.5) / 1000
        return math.exp(log_excess) * measure.distort(chance) / measure.distort(np.float64(1e-3))

    truth = integrate.quad(weight, -20, 100, limit=200)[0]
    assert reach(measure, 0.5, 999) == pytest.approx(truth, rel=1e-3)


@pytest.mark.parametrize(
    ("measure", "index"), [(Cpw(0.71), 1.5), (Wang(2), 2), (Wang(0.75), 1.5), (Mean(), 1.1)]
)
def test_the_bound_covers_a_pareto_risk_that_the_bootstrap_alone_misses(measure, index):
    def weight(log_x):
        return math.exp(log_x) * measure.distort(np.float64(math.exp(-index * log_x)))

    truth = 1 + integrate.quad(weight, 0, 400, limit=400)[0]
    rng, weights = np.random.default_rng(1), bounds.draw_weights(measure, (1.0,) * 1001, 0, 400)
    missed = []
    for _ in range(200):
        ordered = np.sort(1 + rng.pareto(index, 1000))
        plain = pseudo_episode(ordered)
        heavy = min(max(plain, past_the_worst(measure, ordered, 1000)), 1e100)
        risks = weights @ np.array([[*ordered, plain], [*ordered, heavy]]).T
        missed.append(np.quantile(risks, 0.95, axis=0) < truth)
    alone, widened = np.mean(missed, axis=0)
    assert alone > 0.3
    assert widened <= 0.1  # a rate of 6% stays under this in 99 of 100 sets of 200 samples


@pytest.mark.parametrize(
    ("text", "totals"),
    [
        ("cpw(cost, 0.71) <= 1e9", ideal(stats.pareto(1.3))),
        ("cpw(cost, 0.3) <= 1e9", ideal(stats.lomax(3))),
        ("cpw(cost, 0.5) <= 1e9", np.floor(ideal(stats.pareto(1.5)))),
        ("cpw(cost, 0.5) <= 1e9", 1e6 + 1e-2 * ideal(stats.invweibull(1.5))),
        ("cpw(return, 0.5) >= -1e9", ideal(stats.t(1.5))),
        ("mean(cost) <= 1e9", ideal(stats.pareto(0.9))),
        ("cvar(cost, best=100%) <= 1e9", ideal(stats.pareto(0.9))),
        ("cvar(cost, 0.9) <= 1e9", np.append(np.zeros(900), ideal(stats.lomax(0.9), 100))),
    ],
)
def test_an_infinite_risk_meets_no_limit(text, totals):
    found = judged(text, totals)
    assert (found.status, found.episodes_needed) == ("undecided", None)
    assert (found.upper if "<=" in text else found.lower) is None
    assert "may be infinite" in describe_check(found, len(totals))
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["reason"] == found.reason
    outlook = forecast(parse(text), totals, UNIT_STEPS, len(totals))
    assert outlook.passing < outlook.upper < math.inf


def test_an_infinite_risk_can_still_be_violated():
    found = judged("cpw(cost, 0.71) <= 2", ideal(stats.pareto(1.3)))
    assert (found.status, found.reason) == ("violated", None)


def test_both_fixes_that_the_reason_names_work():
    totals = ideal(stats.pareto(1.3))
    assert judged("quantile(cost, 0.95) <= 30", totals).status == "met"
    assert judged("cpw(cost, 0.71) <= 30", np.minimum(totals, 40)).status == "met"


def test_a_finite_risk_needs_more_room_the_heavier_its_tail():
    totals = ideal(stats.pareto(2.5), 1000)
    near = judged("wang(cost, 2) <= 15", totals)
    assert (near.status, near.episodes_needed) == ("undecided", None)
    assert "too rare to have been seen" in near.reason
    generous = judged("wang(cost, 2) <= 300", totals)
    assert (generous.status, generous.reason, generous.upper) == ("met", None, near.upper)


def test_the_best_share_is_blind_to_the_tail():
    assert judged("cvar(cost, best=50%) <= 2", ideal(stats.pareto(0.9))).status == "met"


LIGHT = {
    "normal": lambda rng, n: rng.normal(20, 4, n),
    "uniform": lambda rng, n: rng.random(n),
    "exponential": lambda rng, n: rng.exponential(1, n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "mostly zero": lambda rng, n: mixed(rng, np.zeros(n), rng.geometric(0.1, n), 0.15),
    "rare jumps": lambda rng, n: 10 * rng.binomial(2, 0.01, n),
    "noisy jumps": lambda rng, n: 10 * rng.poisson(1, n) + rng.normal(0, 0.5, n),
    "rounded sums": lambda rng, n: rng.geometric(0.2, n) * rng.normal(0.1, 1e-8, n),
    "a few falls": lambda rng, n: mixed(rng, rng.normal(0, 10, n), rng.uniform(0, 1000, n), 0.005),
    "many falls": lambda rng, n: mixed(rng, rng.normal(0, 10, n), rng.uniform(0, 1000, n), 0.05),
    "crashes": lambda rng, n: mixed(rng, rng.exponential(1, n), rng.normal(100, 5, n), 0.01),
    "a budget": lambda rng, n: np.minimum(rng.pareto(1.5, n), 25),
    "one value": lambda rng, n: np.full(n, 25),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LIGHT)
def test_a_light_or_bounded_tail_keeps_its_bound(name):
    rng = np.random.default_rng(2)
    samples = [np.sort(LIGHT[name](rng, 1000)).astype(float) for _ in range(100)]
    moved = [past_the_worst(Cpw(0.71), x, 1000) > pseudo_episode(x) for x in samples]
    assert sum(moved) <= 2


def test_the_forecast_follows_the_widened_bound():
    text, totals = "wang(cost, 2) <= 100", ideal(stats.pareto(2.5), 2000)
    upper = judged(text, totals).upper
    alone = bounds.distortion_upper(Wang(2), totals, np.array([pseudo_episode(totals)]), 0)[0]
    assert alone < 0.75 * upper
    for sample in (totals, ideal(stats.pareto(2.5), 500)):
        outlook = forecast(parse(text), sample, UNIT_STEPS, 2000)
        assert outlook.upper == pytest.approx(upper, rel=0.2)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.pareto(1.3, 100),
        lambda rng: mixed(rng, rng.random(1000), 5 + 5 * rng.pareto(1.3, 1000), 0.06),
    ],
    ids=["a small test", "a small cluster"],
)
def test_a_tail_that_few_episodes_reach_is_not_presumed_light(draw):
    samples = [np.sort(draw(np.random.default_rng(seed))) for seed in range(100)]
    unbounded = [past_the_worst(Cpw(0.71), x, len(x)) == math.inf for x in samples]
    unnoticed = [heavy_tail(x) is None for x in samples]
    assert sum(unbounded) >= 90 and sum(unbounded) > 100 - sum(unnoticed)
