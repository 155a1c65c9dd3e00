import itertools
import json
from types import SimpleNamespace

import frozen_lake
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import tailbound as tb
from tailbound.cli.main import run

OPTIMA = {
    ("tws", 40): (40, 40, 40),
    ("hihr", 15): (15, 14, 13.2),
    ("gamble", 8): (24, 18.3245, 18.0177),
    ("lotto", 16): (30, 30, 16),
}
MEASURES = ("mean(cost)", "cvar(cost, 0.5)", "cvar(cost, 0.9)")


def optimum(env, constraint, **options):
    return tb.solve(env, constraint, **options).mean_return


@pytest.mark.parametrize(("task", "limit"), OPTIMA)
def test_the_known_optima(task, limit):
    found = [optimum(task, f"{measure} <= {limit}") for measure in MEASURES]
    assert found == pytest.approx(OPTIMA[task, limit], abs=1e-4)


def test_the_known_optima_of_other_measures():
    assert optimum("hihr", "cvar(cost, best=50%) <= 15") == pytest.approx(20)
    assert optimum("gamble", "prob(cost > 8) <= 5%") == pytest.approx(19.73, abs=0.005)
    assert optimum("gamble", "cvar(cost, 0.9) <= 7.992") == pytest.approx(16.86, abs=0.005)
    assert optimum("gamble", "none") == pytest.approx(30)


def test_memory_gains_on_the_best_stationary_policy_as_the_level_rises():
    """RAC, section 3. A stationary policy on hihr is one probability, so its cost is binomial."""
    costs = 5 + 4 * np.arange(6)

    def best_stationary(share):
        def excess(chance):
            chances = stats.binom.pmf(np.arange(6), 5, chance)
            return min(eta + chances @ np.maximum(costs - eta, 0) / share for eta in costs) - 15

        return 5 + 20 * optimize.brentq(excess, 0, 1)

    stationary = [best_stationary(share) for share in (1, 0.5, 0.1)]
    gains = np.array([optimum("hihr", f"{measure} <= 15") for measure in MEASURES]) - stationary
    assert stationary == pytest.approx([15, 11.57, 8.64], abs=0.01)
    assert gains == pytest.approx([0, 2.43, 4.56], abs=0.01)


def episodes_of_every_policy(matrices, state, steps, terminal):
    """For each deterministic policy with a perfect memory, its (chance, return, cost) triples."""
    if steps == 0 or state in terminal:
        return [[(1.0, 0.0, 0.0)]]
    policies = []
    for chances, rewards, costs in zip(*(matrix[state] for matrix in matrices), strict=True):
        nexts = np.flatnonzero(chances)
        subtrees = [episodes_of_every_policy(matrices, s, steps - 1, terminal) for s in nexts]
        policies += [
            [
                (chances[s] * p, rewards[s] + r, costs[s] + c)
                for s, subtree in zip(nexts, chosen, strict=True)
                for p, r, c in subtree
            ]
            for chosen in itertools.product(*subtrees)
        ]
    return policies


def brute_force(policies, measure, limit):
    """The best lottery over all those policies, or None."""
    grid = np.arange(-3, 10.0)

    def means(function):
        return np.array([sum(p * function(r, c) for p, r, c in policy) for policy in policies])

    cases = {
        "mean(cost)": lambda: [[means(lambda r, c: c) - limit]],
        "max(cost)": lambda: [[means(lambda r, c: c > limit)]],
        "quantile(cost, 0.7)": lambda: [[means(lambda r, c: c > limit) - 0.3]],
        "cvar(cost, 0.7)": lambda: [
            [eta + means(lambda r, c, eta=eta: max(c - eta, 0)) / 0.3 - limit] for eta in grid
        ],
        "cvar(cost, best=40%)": lambda: [
            [eta - means(lambda r, c, eta=eta: max(eta - c, 0)) / 0.4 - limit for eta in grid]
        ],
    }[measure]()
    returns, ones = means(lambda r, c: r), np.ones((1, len(policies)))
    results = [optimize.linprog(-returns, rows, np.zeros(len(rows)), ones, 1) for rows in cases]
    return max((-result.fun for result in results if result.success), default=None)


@given(
    seed=st.integers(0, 10**6),
    measure=st.sampled_from(
        [
            "mean(cost)",
            "max(cost)",
            "quantile(cost, 0.7)",
            "cvar(cost, 0.7)",
            "cvar(cost, best=40%)",
        ]
    ),
)
def test_tiny_random_problems_agree_with_brute_force(seed, measure):
    rng = np.random.default_rng(seed)
    chances = rng.permuted(np.pad(rng.dirichlet([2, 2], (3, 2)), [(0, 0), (0, 0), (0, 1)]), axis=2)
    matrices = chances, rng.normal(size=(3, 2, 3)), rng.integers(-1, 4, (3, 2, 3))
    terminal, limit = [2][: rng.integers(2)], rng.integers(12) / 2
    policies = episodes_of_every_policy(matrices, 0, 3, terminal)
    found = tb.solve(tb.tabular(*matrices, horizon=3, terminal=terminal), f"{measure} <= {limit}")
    assert (found.status == "impossible") == (brute_force(policies, measure, limit) is None)
    if found.status == "impossible":
        (limit,) = found.least_risks.values()
        assert brute_force(policies, measure, limit - 1e-4) is None
    assert found.mean_return == pytest.approx(
        brute_force(policies, measure, limit + 1e-10), abs=1e-5
    )
    assert max(found.risks.values()) <= limit + 1e-7


@pytest.mark.parametrize("unit", [1e-9, 1 / 3, 0.1, 1e9])
def test_units_make_no_difference(unit):
    env = tb.tabular([[[1], [1]]], [[5 / unit, 1 / unit]], [[5 * unit, unit]], horizon=5)
    assert optimum(env, f"cvar(cost, 0.9) <= {15 * unit}") * unit == pytest.approx(13.2)


def test_never_means_never_however_rare():
    env = tb.tabular([[[1, 0], [1 - 1e-14, 1e-14]]] * 2, [[0, 1]] * 2, [[0, 0], [1, 1]], horizon=2)
    assert optimum(env, "max(cost) <= 0") == pytest.approx(1)
    assert optimum(env, "prob(cost > 0) <= 1%") == pytest.approx(2)


def test_other_totals_and_several_constraints():
    assert optimum("gamble", "max(peak(cost)) <= 1") == pytest.approx(20)
    assert optimum("tws", ["mean(cost) <= 38", "max(cost) <= 40"]) == pytest.approx(38)
    assert optimum("tws", ["mean(cost) <= 44", "max(cost) <= 44"]) == pytest.approx(40)
    conflict = tb.solve("tws", ["mean(cost) <= 30", "min(return) >= 45"])
    assert (conflict.status, conflict.policy) == ("impossible", None)
    assert list(conflict.least_risks.values()) == [25, 50]


def test_an_optimal_policy_that_must_draw_lots_earns_its_optimum():
    verdict = tb.evaluate(tb.solve("hihr").policy, episodes=4000)
    assert verdict.mean_return == pytest.approx(13.2, abs=0.05)
    assert verdict.checks[0].estimate == pytest.approx(15, abs=0.45)


def test_a_policy_refuses_an_episode_that_leaves_its_tables():
    episode = tb.solve("tws").policy.episode()
    episode.act(np.eye(5)[0])
    with pytest.raises(tb.InputError, match="left the tables"):
        episode.act(np.eye(5)[1], 7.0)


@pytest.mark.slow
def test_frozen_lake():
    loose, tight = (tb.solve(frozen_lake.make, f"prob(cost > 0) <= {p}") for p in (0.05, 0.005))
    assert loose.mean_return == pytest.approx(0.913, abs=5e-4)
    assert tight.mean_return < loose.mean_return
    assert list(tight.risks.values()) == pytest.approx([0.005])
    verdict = tb.evaluate(tight.policy, frozen_lake.make, episodes=400)
    assert verdict.mean_return == pytest.approx(tight.mean_return, abs=0.05)
    assert verdict.totals["cost"].mean() < 0.02


def test_toy_text_needs_no_wrapper_for_a_limit_on_the_return():
    assert optimum("CliffWalking-v1", "min(return) >= -13", horizon=20) == pytest.approx(-13)
    shortest = tb.solve("CliffWalking-v1", "min(return) >= -12", horizon=20)
    assert list(shortest.least_risks.values()) == [-13]


@pytest.mark.slow
def test_ones_own_tables_also_train():
    stay_or_quit = [[[1, 0, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 1]], np.zeros((2, 3))]
    reward, cost = [[1, 0], [3, 0], [0, 0]], [[1, 0]] * 3
    env = tb.tabular(stay_or_quit, reward, cost, horizon=6, start=[0.5, 0.5, 0], terminal=[2])
    assert optimum(env, "max(cost) <= 4") == pytest.approx(8)
    verdict = tb.train(env, "max(cost) <= 4", steps=500_000, quiet=True).verdict
    assert (verdict.status, verdict.mean_return) == ("met", pytest.approx(8, abs=0.1))


class RandomCost(gym.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, {**info, "cost": self.np_random.random() < 0.01}


def without_close():
    env = gym.make("CartPole-v1")
    parts = ("observation_space", "action_space", "reset", "step")
    return SimpleNamespace(**{name: getattr(env, name) for name in parts})


def crowded():
    rng = np.random.default_rng(0)
    return tb.tabular(np.full((9, 4, 9), 1 / 9), np.ones((9, 4)), rng.random((9, 4, 9)), horizon=50)


@pytest.mark.parametrize(
    ("env", "constraint", "options", "told"),
    [
        ("point-goal", None, {}, "no tables"),
        ("CartPole-v1", None, {}, "no tables"),
        (without_close, None, {}, "no tables"),
        ("gamble", "wang(cost, 0.75) <= 8", {}, "no linear form"),
        ("gamble", None, {"horizon": 10**6}, "horizon of 2,000"),
        (crowded, "max(cost) <= 20", {}, "5,000,000 transitions"),
        ("CliffWalking-v1", None, {}, "horizon=N"),
        ("FrozenLake-v1", "mean(cost) <= 1", {}, "never appears"),
        (lambda: RandomCost(gym.make("FrozenLake-v1")), "mean(cost) <= 1", {}, "does not list"),
    ],
)
def test_what_cannot_be_solved_exactly_is_refused(env, constraint, options, told):
    with pytest.raises(tb.InputError, match=told):
        tb.solve(env, constraint, **options)


def test_a_mean_needs_no_lattice():
    assert optimum(crowded, "mean(cost) <= 30") == pytest.approx(50)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"transitions": [[[0.5], [1]]]}, r"transitions\[0, 0\] .* sum to 0.5"),
        ({"transitions": [[1, 1]]}, "states, actions, states"),
        ({"reward": [1, 2]}, r"\(1, 2\) or \(1, 2, 1\)"),
        ({"cost": [[1, np.nan]]}, "NaN"),
        ({"cost": [[1], [1, 2]]}, "rectangular"),
        ({"start": 1}, "from 0 to 0"),
        ({"start": [0.4]}, "start must be chances"),
        ({"terminal": [0]}, "never a terminal"),
        ({"horizon": 0}, "horizon must be"),
    ],
)
def test_bad_tables_are_named(change, told):
    good = {"transitions": [[[1], [1]]], "reward": [[1, 2]], "cost": [[1, 2]], "horizon": 3}
    with pytest.raises(tb.InputError, match=told):
        tb.tabular(**good | change)


def test_the_command(capsys):
    assert run(["solve", "hihr", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == pytest.approx(13.2)
    assert run(["solve", "tws", "--constraint", "cvar(cost, 0.9) <= 20"]) == 3
    assert "cvar(cost, 0.9) is at best 25" in capsys.readouterr().out
