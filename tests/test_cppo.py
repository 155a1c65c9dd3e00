"""Limits on the return, against the exact optimum; and the baselines of CPPO's table."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tailbound as tb
from tailbound.envs.tasks import invest
from tailbound.learn.steps import trpo
from tailbound.risk.grammar import parse

BEST = 54.2359


def trained(*arguments, **options):
    rows = []
    return tb.train(*arguments, quiet=True, callback=rows.append, **options), rows


def distribution_of_return(chance_of_venture):
    """Exactly, by convolution, from the chance in each market. The first entry is of −720."""
    step, ruin = np.zeros(41), np.dot(chance_of_venture, invest.RUIN[:, 1]) / 2
    ventured = np.mean(chance_of_venture)
    step[[0, 37, 40]] = ruin, 1 - ventured, ventured - ruin  # of −36, 1 and 4
    return (np.polynomial.Polynomial(step) ** 20).coef


@pytest.mark.slow
def test_the_best_mean_has_a_bad_tail():
    assert tb.solve("invest").mean_return == pytest.approx(BEST, abs=1e-3)
    verdict = trained("invest", algo="ppo", steps=500_000)[0].verdict
    assert verdict.status == "violated"
    assert verdict.mean_return == pytest.approx(20 * (4 - 40 * invest.RUIN[:, 1].mean()), abs=2)


@pytest.mark.slow
def test_tail_ppo_keeps_a_limit_on_the_return_near_the_optimum():
    verdict = trained("invest")[0].verdict
    assert verdict.status == "met"
    assert verdict.mean_return >= 0.9 * BEST


@pytest.mark.slow
def test_cppo_does_too_and_eta_settles_at_the_true_quantile():
    run, rows = trained("invest", algo="cppo")
    assert run.verdict.status == "met"
    assert run.verdict.mean_return >= 0.9 * BEST
    chances = jax.nn.softmax(run.policy.network(run.policy.normaliser(jnp.eye(2))))[:, 1]
    below = np.cumsum(distribution_of_return(np.asarray(chances, float)))
    quantile = np.searchsorted(below, 0.1) - 720
    assert np.mean([row["eta"] for row in rows[-10:]]) == pytest.approx(quantile, abs=1.5)


@pytest.mark.slow
def test_with_no_constraint_beta_adapts_and_the_multiplier_keeps_its_cap():
    method = tb.PGCMDP(tb.Adaptation(beta_share=0.3, most_multiplier=8))
    run, rows = trained("invest", "none", algo=method, steps=1_000_000, episodes=10_000)
    returns, last = np.sort(run.verdict.totals["return"]), rows[-1]
    assert run.verdict.status == "unconstrained"
    assert last["beta"] == pytest.approx(returns[:3000].mean(), abs=3)
    assert last["beta"] > rows[0]["beta"] + 10
    assert all(row["eta"] >= row["beta"] for row in rows)
    assert max(row["multiplier of cvar(return, 0.9) >= beta"] for row in rows) <= 8
    assert returns[:1000].mean() > 20  # the best mean has about 9


@pytest.mark.parametrize("limits", [["mean(cost) <= 1"], ["min(return) >= 0", "mean(return) >= 1"]])
def test_cppo_refuses_what_it_cannot_read_a_limit_from(limits):
    with pytest.raises(tb.InputError, match="one lower limit on the return"):
        tb.train("invest", limits, algo="cppo")


@pytest.mark.parametrize(
    ("given", "held"),
    [
        ("prob(return < -3) <= 1%", "cvar(return, 0.99) >= -3"),
        ("mean(return) >= 5", "cvar(return, worst=100%) >= 5"),
        ("min(return) >= 5", "cvar(return, 0.9) >= 5"),
    ],
)
def test_cppo_reads_a_cvar_from_another_limit_on_the_return(given, held):
    assert tb.CPPO().trains_for((parse(given),)) == (parse(held),)


@pytest.mark.slow
def test_vpg_finds_the_best_mean():
    assert trained("gamble", "none", algo="vpg", steps=300_000)[0].verdict.mean_return == 30


def test_trpo_finds_it_and_keeps_its_bound_at_every_step():
    run, rows = trained("gamble", "none", algo=tb.TRPO(max_kl=0.02), steps=40_000)
    assert run.config["plan"]["iterations"] == 1  # so that a row is one step
    radii = 0.02 * (1 - np.arange(len(rows)) / len(rows))
    shares = np.array([row["kl"] for row in rows]) / radii
    assert shares.max() <= 1 + 1e-4
    assert np.median(shares[:10]) > 0.5  # the bound is what holds it, until it has converged
    assert run.verdict.mean_return >= 29


def softmax_case():
    """A linear softmax policy with six weights, and its gradient and Fisher matrix by hand."""
    rng = np.random.default_rng(0)
    inputs, advantages, start = rng.normal(size=(9, 2)), rng.normal(size=(9, 3)), rng.normal(size=6)

    def chances(weights):
        return jax.nn.softmax(inputs @ weights.reshape(2, 3))

    def gain(weights):
        return jnp.sum(chances(weights) * advantages) / 9

    def divergence(weights):
        return jnp.sum(old * jnp.log(old / chances(weights))) / 9

    old = np.asarray(chances(start), float)
    spreads = [np.diag(p) - np.outer(p, p) for p in old]
    triples = list(zip(inputs, spreads, advantages, strict=True))
    gradient = np.mean([np.kron(x, spread @ a) for x, spread, a in triples], axis=0)
    fisher = np.mean([np.kron(np.outer(x, x), spread) for x, spread, _ in triples], axis=0)
    return gain, divergence, jnp.array(start), gradient, fisher


def test_the_natural_step_matches_a_direct_solve():
    gain, divergence, start, gradient, fisher = softmax_case()
    direction = np.linalg.solve(fisher + trpo.DAMPING * np.eye(6), gradient)
    expected = direction * np.sqrt(2 * 0.01 / (direction @ gradient))
    step = trpo.natural_step(gain, divergence, start, 0.01)
    assert step == pytest.approx(expected, abs=1e-4)
    assert step / np.linalg.norm(step) @ gradient / np.linalg.norm(gradient) < 0.999


def test_the_line_search_shortens_a_step_past_the_bound_and_drops_one_that_loses():
    def quartic(x):  # which its Hessian at 0 underestimates
        return jnp.sum(x**2 / 2 + 5 * x**4)

    zero = jnp.zeros(1)
    assert quartic(trpo.natural_step(jnp.sum, quartic, zero, 0.5)) > 0.5
    assert 0.2 < quartic(trpo.step_within(jnp.sum, quartic, zero, 0.5)) <= 0.5
    assert trpo.step_within(lambda x: jnp.sum(x - 1e4 * x**2), quartic, zero, 0.5) == 0
