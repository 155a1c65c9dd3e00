import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from tailbound.risk import measures as m
from tailbound.risk.grammar import parse
from tailbound.risk.totals import Total, record, zero_totals

NORMAL = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
MEASURES = [m.Mean(), m.CVaR(0.1), m.BestCVaR(0.5), m.Wang(0.75), m.Cpw(0.71), m.Worst()]
samples = st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=40).map(np.array)


@pytest.mark.parametrize(
    ("measure", "closed_form"),
    [
        (m.Mean(), 0),
        (m.CVaR(0.1), stats.norm.pdf(stats.norm.ppf(0.9)) / 0.1),
        (m.BestCVaR(0.5), -np.sqrt(2 / np.pi)),
        (m.Wang(0.75), 0.75),
        (m.Wang(-0.5), -0.5),
        (m.Cpw(1.0), 0),
    ],
)
def test_closed_forms_on_a_standard_normal(measure, closed_form):
    assert m.risk_of(measure, NORMAL) == pytest.approx(closed_form, abs=1e-3)


def test_cpw_is_the_integral_of_the_weighted_survival_function():
    def weighted(x):
        p = 1 - x
        return p**0.71 / (p**0.71 + (1 - p) ** 0.71) ** (1 / 0.71)

    truth = integrate.quad(weighted, 0, 1)[0]
    assert m.risk_of(m.Cpw(0.71), np.linspace(0, 1, 10_001)) == pytest.approx(truth, abs=1e-3)


@given(samples, st.floats(0.01, 1))
def test_cvar_is_the_rockafellar_uryasev_minimum(losses, share):
    truth = min(eta + np.maximum(losses - eta, 0).mean() / share for eta in losses)
    assert m.risk_of(m.CVaR(share), losses) == pytest.approx(truth, abs=1e-6)


@given(samples, st.sampled_from(MEASURES), st.floats(0.1, 10), st.floats(-5, 5))
def test_measures_follow_a_change_of_units(losses, measure, scale, shift):
    expected = scale * m.risk_of(measure, losses) + shift
    assert m.risk_of(measure, scale * losses + shift) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("measure", MEASURES)
def test_equal_totals_give_exactly_that_total(measure):
    assert m.risk_of(measure, np.full(777, 0.3)) == 0.3


def test_the_low_end_is_bad_for_a_floor():
    totals = np.arange(1.0, 101)
    assert parse("cvar(return, 0.9) >= 0").estimate(totals) == pytest.approx(5.5)
    assert parse("min(return) >= 0").estimate(totals) == 1
    assert parse("quantile(return, 0.05) >= 0").estimate(totals) == 5
    assert parse("prob(return < 8) <= 5%").estimate(totals) == pytest.approx(0.07)


@pytest.mark.parametrize(
    ("kind", "total"), [("sum", -7), ("peak", -1), ("lowest", -4), ("last", -2), ("any", 1)]
)
def test_totals_skip_steps_where_the_signal_is_omitted(kind, total):
    totals = [Total("x", kind)]
    so_far = zero_totals(np, totals)
    for value in (np.nan, -4, -1, np.nan, -2, np.nan):
        so_far = record(np, totals, so_far, np.array([value]))
    assert (so_far.steps, so_far.totals[0]) == (6, total)
