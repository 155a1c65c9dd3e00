"""RAC's lemmas and its limit on a state, on exact distributions."""

import itertools
from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from tailbound.learn.rac.decomposition import state_limit
from tailbound.policy.backward import CLASSES
from tailbound.risk.grammar import parse


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("seed", range(3))
def test_each_backward_critic_is_monotone_and_inverts(name, seed):
    rng, levels = np.random.default_rng(seed), jnp.linspace(0.02, 0.98, 49)
    critic = CLASSES[name].init(5, (8, 8), jax.random.key(seed))
    critic = jax.tree.map(lambda x: x + rng.normal(0, 0.2, x.shape), critic)
    curves = critic.curve(rng.normal(size=(50, 5)))
    quantiles = critic.quantiles(curves, levels)
    assert (np.diff(quantiles) > 0).all()
    np.testing.assert_allclose(critic.level(curves[:, None], quantiles) - levels, 0, atol=1e-4)
    np.testing.assert_allclose(critic.level(curves, quantiles[:, 0] - 100), 0, atol=1e-6)
    np.testing.assert_allclose(critic.level(curves, quantiles[:, -1] + 100), 1, atol=1e-6)


def random_chain(seed):
    """A policy in an MDP of 3 states and 2 actions, as a chain on its 6 pairs, with their costs."""
    rng = np.random.default_rng(seed)
    moves, policy = rng.dirichlet(np.ones(3), 6), rng.dirichlet(np.ones(2), 3)
    return (moves[:, :, None] * policy).reshape(6, 6), rng.integers(0, 5, 6)


def paths(kernel, first, length):
    """Every path from `first`, and its chance."""
    every = np.array([(first, *rest) for rest in itertools.product(range(6), repeat=length - 1)])
    return every, kernel[every[:, :-1], every[:, 1:]].prod(axis=1)


def distribution(totals, chances):
    return np.bincount(totals, chances, minlength=51) / chances.sum()


def quantile(chances, level):
    return np.argmax(np.cumsum(chances) >= max(level - 1e-12, 1e-15))


@pytest.mark.parametrize("seed", range(5))
def test_lemma_4_2_the_cost_looking_back_is_distributed_as_the_cost_looking_forward(seed):
    forward, costs = random_chain(seed)
    stationary = np.linalg.matrix_power(forward, 500)[0]
    backward = forward.T * stationary / stationary[:, None]
    every, chances = map(
        np.concatenate, zip(*(paths(forward, i, 4) for i in range(6)), strict=True)
    )
    for last in range(6):
        back, back_chances = paths(backward, last, 4)
        looking_back = distribution(costs[back].sum(axis=1), back_chances)
        totals, arrives = costs[every].sum(axis=1), chances * (every[:, -1] == last)
        assert looking_back == pytest.approx(
            distribution(totals, arrives * stationary[every[:, 0]])
        )
        # From any other start it fails: the lemma needs its stationary distribution.
        assert looking_back != pytest.approx(distribution(totals, arrives), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_lemma_5_1_holds_among_the_episodes_that_share_a_transition_and_not_among_all(seed):
    kernel, costs = random_chain(seed)
    every, chances = paths(kernel, 0, 6)
    spent, to_come = costs[every[:, :3]].sum(axis=1), costs[every[:, 3:]].sum(axis=1)
    slack = defaultdict(list)
    for before, after in itertools.product(range(6), repeat=2):
        backward = distribution(spent, chances * (every[:, 2] == before))
        forward = distribution(to_come, chances * (every[:, 3] == after))
        shared = chances * (every[:, 2] == before) * (every[:, 3] == after)
        wholes = {"shared": shared, "all": chances}
        for total, share in itertools.product(np.flatnonzero(backward), (0.1, 0.5, 0.9, 1)):
            nu = backward[: total + 1].sum()
            bound = quantile(backward, nu) + quantile(forward, 1 - nu + share * nu)
            for name, weights in wholes.items():
                whole = distribution(spent + to_come, weights)
                slack[name].append(bound - quantile(whole, share * nu))
    assert min(slack["shared"]) == 0
    assert min(slack["all"]) < 0


@pytest.mark.parametrize(
    ("text", "nu", "expected"),
    [
        ("mean(cost) <= 8", 0.6, (1, 1 - 0.6 + 0.3, 8)),
        ("cvar(cost, 0.9) <= 8", 1.0, (1, 0.95, 8)),
        ("cvar(cost, 0.5) <= 8", 0.7, (1, 1 - 0.7 + 0.6, 8)),
        ("cvar(cost, best=20%) <= 8", 0.6, (1, 1 - 0.6 + 0.1, 8)),
        ("max(cost) <= 8", 0.3, (1, 1, 8)),
        ("prob(cost > 8) <= 25%", 0.8, (1, 1 - 0.8 + 0.75, 8)),
        (
            "wang(cost, 0.75) <= 8",
            0.61,
            (1, 0.695, 8 * np.exp(0.75**2 / 2 - 0.75 * stats.norm.ppf(0.305))),
        ),
    ],
)
def test_the_limit_on_a_state(text, nu, expected):
    constraint = parse(text)
    found = state_limit(constraint, constraint.allowed, jnp.array(nu), jnp.array(0.5))
    assert tuple(map(float, found)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("text", ["cvar(cost, 0.9) <= 8", "quantile(cost, 0.9) <= 8"])
def test_a_level_under_the_measures_support_carries_no_penalty(text):
    assert not state_limit(parse(text), 8.0, jnp.array(0.89), jnp.array(0.5)).applies
