"""The two bounds and Theorem 3 of CPPO's slides, on random tabular problems, computed exactly."""

from dataclasses import replace

import numpy as np
import pytest

from tailbound.exact.robustness import Discounted


def random_problems(count=300):
    """Sparse chances, since even ones would give every state much the same value."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        states, actions = rng.integers(2, 7), rng.integers(2, 4)

        def chances(*shape):
            return rng.dirichlet(np.full(shape[-1], rng.choice([0.1, 1])), shape[:-1])

        rewards, discount = rng.uniform(-1, 1, (states, actions)), rng.uniform(0.05, 0.99)
        problem = Discounted(chances(states, actions, states), rewards, chances(states), discount)
        yield problem, chances(states, actions), chances(states, actions, states), rng


def lower_tail(values, chances, share):
    """−CVaR(−X), by the formula of Rockafellar and Uryasev."""
    return max(eta - np.dot(chances, np.maximum(eta - values, 0)) / share for eta in values)


def test_values_are_the_fixed_point_of_bellmans_equation():
    for problem, policy, *_ in random_problems(20):
        values = problem.values(policy)
        following = problem.rewards + problem.discount * problem.transitions @ values
        assert values == pytest.approx((policy * following).sum(axis=1))


def test_the_bound_on_transitions_holds_with_a_factor_of_two_to_spare():
    shares = []
    for problem, policy, other, rng in random_problems():
        mixed = problem.transitions + rng.uniform() ** 2 * (other - problem.transitions)
        change = problem.under_transitions(policy, mixed)
        shares.append(change.actual / change.bound)
    assert 0.3 < max(shares) <= 0.5


def test_the_bound_on_observations_holds():
    changes = [
        problem.under_observations(policy, rng.integers(len(policy), size=len(policy)))
        for problem, policy, _, rng in random_problems()
    ]
    assert all(change.actual <= change.bound + 1e-12 for change in changes)
    assert any(change.actual > 0.4 * change.bound > 0 for change in changes)


def test_as_printed_that_bound_needs_rewards_within_one():
    """Two alike states with opposite right actions, each of which is taken for the other."""
    problem = Discounted(np.full((2, 2, 2), 0.5), 10 * np.eye(2), np.full(2, 0.5), 0.9)
    change, size = problem.under_observations(np.eye(2), np.array([1, 0])), 1
    printed = (0.9 * problem.value_range(np.eye(2)) + 2) * size / (1 - 0.9)
    assert printed < change.actual <= change.bound


def test_the_bound_on_transitions_needs_rewards_that_ignore_the_next_state():
    """Arriving in state 0 pays 1. Both states are worth the same, so the bound would be 0."""
    before, after, policy = np.full((2, 1, 2), 0.5), np.tile([0.6, 0.4], (2, 1, 1)), np.ones((2, 1))
    problem = Discounted(before, before[..., 0], np.full(2, 0.5), 0.9)
    disturbed = replace(problem, transitions=after, rewards=after[..., 0])
    assert problem.under_transitions(policy, after).bound == pytest.approx(0)
    assert disturbed.values(policy) - problem.values(policy) == pytest.approx(1)


def episodes_of(problem, policy, state):
    """Every discounted return with its chance, where the last state absorbs and pays nothing."""
    if state == len(policy) - 1:
        return [(0.0, 1.0)]
    return [
        (problem.rewards[state, a] + problem.discount * later, policy[state, a] * p * chance)
        for (a, following), p in np.ndenumerate(problem.transitions[state])
        if p > 0
        for later, chance in episodes_of(problem, policy, following)
    ]


def test_theorem_3_the_returns_tail_is_below_that_of_the_starts_value():
    gaps = []
    for problem, policy, _, rng in random_problems(100):
        onward = np.triu(np.ones((len(policy),) * 2), 1)  # so that every episode can be listed
        onward[-1, -1], problem.rewards[-1] = 1, 0
        moves = (problem.transitions + 1e-3) * onward[:, None]
        problem = replace(problem, transitions=moves / moves.sum(axis=-1, keepdims=True))
        returns, chances = np.transpose(
            [
                (total, start * chance)
                for state, start in enumerate(problem.start)
                for total, chance in episodes_of(problem, policy, state)
            ]
        )
        values, share = problem.values(policy), rng.uniform(0.01, 1)
        assert returns @ chances == pytest.approx(problem.start @ values)
        gaps.append(lower_tail(values, problem.start, share) - lower_tail(returns, chances, share))
    assert min(gaps) >= -1e-9
    assert max(gaps) > 0.5


def test_theorem_3_needs_the_start_states_and_not_all_that_are_visited():
    """One sure reward and then nothing: the return is always 1, and later states are worth 0."""
    moves, policy = np.tile([0.0, 1.0], (2, 1, 1)), np.ones((2, 1))
    problem = Discounted(moves, np.array([[1.0], [0.0]]), np.array([1.0, 0.0]), 0.9)
    assert episodes_of(problem, policy, 0) == [(1, 1)]
    assert lower_tail(problem.values(policy), [0.1, 0.9], 0.1) == 0
