import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import optimize, stats

from tailbound.learn.advantages import gae
from tailbound.learn.constraints.multipliers import (
    Gains,
    LogMultiplier,
    PidMultiplier,
    relative_error,
)
from tailbound.learn.constraints.penalty import Penalty, PenaltyState
from tailbound.learn.constraints.window import Window
from tailbound.learn.optimiser import Optimiser
from tailbound.learn.quantiles import quantile_huber, sampled_returns
from tailbound.learn.steps.ppo import clipped_loss
from tailbound.policy.network import Network
from tailbound.risk.grammar import parse
from tailbound.risk.measures import risk_of


def test_value_targets_stop_at_an_end_and_bootstrap_at_the_edge_of_a_segment():
    rewards, values = jnp.array([1.0, 2, 3]), jnp.array([10.0, 20, 30, 40])
    advantages = gae(rewards, values, jnp.array([False, True, False]), discount=0.5, trace=0.5)
    # δ = (1 + 10 − 10, 2 − 20, 3 + 20 − 30), and the first also takes a quarter of the second.
    np.testing.assert_allclose(advantages, [1 - 18 / 4, -18, -7])


def test_the_clip_stops_a_gain_but_not_a_loss():
    slope = jax.grad(lambda log_ratio, advantage: clipped_loss(log_ratio, advantage, 0.2))
    assert slope(jnp.log(1.5), 1.0) == 0
    assert slope(jnp.log(1.5), -1.0) == pytest.approx(1.5)


def test_our_optimiser_steps_as_optaxs_own_muon_does():
    ours = theirs = Network.init((3, 8, 8, 1), 1.0, jax.random.key(0))
    axes = Network((optax.contrib.MuonDimensionNumbers(),) * 2, None, (None,) * 3)
    options = {"beta": 0.9, "weight_decay": 0.3, "ns_steps": 3, "consistent_rms": 0.2}
    muon = optax.contrib.muon(0.1, muon_weight_dimension_numbers=lambda _: axes, **options)
    muon, optimiser = optax.chain(optax.clip_by_global_norm(1.0), muon), Optimiser(0.3, 3)
    state, their_state = optimiser.init(ours), muon.init(theirs)
    step, their_step = jax.jit(optimiser.step), jax.jit(muon.update)
    for seed in range(3):
        gradients = optax.tree.random_like(jax.random.key(seed), ours)
        ours, state = step(gradients, ours, state, 0.1)
        updates, their_state = their_step(gradients, their_state, theirs)
        theirs = optax.apply_updates(theirs, updates)
    for one, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_the_window_keeps_the_latest_whole_episodes():
    window = Window(jnp.zeros(4), jnp.int32(0), jnp.bool(False))
    window, replaced = window.pushed(jnp.array([1.0, 99, 2]), jnp.array([True, False, True]))
    assert (replaced, window.full) == (0.5, False)
    window, replaced = window.pushed(jnp.arange(3.0, 9), jnp.ones(6, bool))
    assert (replaced, window.full, sorted(window.losses.tolist())) == (1, True, [5, 6, 7, 8])


def test_scarce_episodes_take_several_places_in_the_window():
    window = Window(jnp.zeros(64), jnp.int32(62), jnp.bool(False))
    episodes = jnp.array([1.0, 99, 2]), jnp.array([True, False, True])
    moved, replaced = window.pushed(*episodes, least=6)
    assert (replaced, np.roll(moved.losses, 2)[:7].tolist()) == (6 / 64, [1, 1, 1, 2, 2, 2, 0])
    assert window.pushed(*episodes, least=64)[1] == 2 / 16


@pytest.mark.parametrize(
    "quantity",
    [
        "mean(cost)",
        "cvar(cost, 0.9)",
        "cvar(cost, best=50%)",
        "wang(cost, 0.75)",
        "cpw(cost, 0.71)",
    ],
)
def test_psi_is_the_gradient_of_its_measure(quantity):
    """Moving one episode from a to b changes the risk by (ψ(b) − ψ(a)) / n."""
    losses = stats.norm.ppf((np.arange(4000) + 0.5) / 4000, 20, 4)
    risk = risk_of(parse(f"{quantity} <= 0").distortion, losses)
    constraint, knots = parse(f"{quantity} <= {risk}"), jnp.array([np.quantile(losses, 0.9)])
    penalty = Penalty(None, constraint, floor=0.0, warm_up=0.0, first_multiplier=1.0)
    knots = penalty.knot_targets(jnp.array(losses), knots, risk)[: len(penalty.slopes) - 1]
    psi = penalty.psi(PenaltyState(None, knots, 0.0, None), jnp.array([losses[600], 27.0]), 0.0)
    moved = np.where(np.arange(4000) == 600, 27.0, losses)
    assert psi[1] - psi[0] == pytest.approx(
        4000 * (risk_of(constraint.distortion, moved) - risk), rel=0.04
    )


@pytest.mark.parametrize("rule", ["log", "plain", "pid"])
def test_each_multiplier_finds_the_price_that_meets_the_limit(rule):
    gains = {"plain": Gains(0, 0.05, 0), "pid": Gains(0.5, 0.05, 0.25)}.get(rule)

    def step(multiplier, _):
        error = relative_error(40 / (1 + multiplier.value), 10.0) / 4
        arguments = (gains, error, 1.0, True) if gains else (error, 1.0, 0.3, True, 2)
        return multiplier.updated(*arguments), None

    start = LogMultiplier.init(2) if rule == "log" else PidMultiplier.init()
    assert jax.lax.scan(step, start, length=500)[0].value == pytest.approx(3, rel=0.01)


def test_a_long_slack_spell_costs_nothing_and_is_soon_forgotten():
    def after(multiplier, error, updates):
        step = lambda m, _: (m.updated(error, 1.0, 0.5, True, 2), None)  # noqa: E731
        return jax.lax.scan(step, multiplier, length=updates)[0]

    slack = after(LogMultiplier.init(2), -1.0, 10_000)
    assert slack.value == 0
    assert after(slack, 1.0, 60).value > 1


def test_no_penalty_applies_during_the_warm_up():
    assert LogMultiplier.init(2).updated(1.0, 1.0, 0.01, False, 2).value == 0


def test_the_quantile_loss_is_least_at_the_quantile_only_when_kappa_is_small():
    targets = jnp.array(stats.expon.ppf((np.arange(2000) + 0.5) / 2000))

    def best(kappa):
        loss = jax.jit(lambda x: quantile_huber(jnp.array([x]), jnp.array([0.9]), targets, kappa))
        return optimize.minimize_scalar(loss, bounds=(0, 5), options={"xatol": 1e-3}).x

    assert best(0.02) == pytest.approx(np.log(10), abs=0.03)
    assert best(5.0) < np.log(10) - 0.2


def test_sampled_returns_span_one_step_targets_to_whole_episodes():
    costs, ended = jnp.array([[1.0], [2], [4]]), jnp.array([[False], [True], [False]])
    following, key = jnp.array([10.0, 20, 30])[:, None, None], jax.random.key(0)
    assert sampled_returns(costs, following, ended, 0.0, key).ravel().tolist() == [11, 2, 34]
    assert sampled_returns(costs, following, ended, 1.0, key).ravel().tolist() == [3, 2, 34]
