"""A risk as the objective: its text, its estimate, the solver's optimum, and training for it."""

import csv
import json

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats
from test_solve import episodes_of_every_policy
from toys import job_of

import tailbound as tb
from tailbound.cli.main import run as command
from tailbound.envs.tasks import hedge
from tailbound.learn.constraints.objective import soft_at_risk, soft_hinge
from tailbound.risk.grammar import parse, parse_goal, parse_objective
from tailbound.risk.objective import advantage, difference, estimated

TAIL = "maximise cvar(return, 0.9)"
SPELLINGS = {
    "Maximize  CVaR( return , 95% )": "maximise cvar(return, 0.95)",
    "minimize: cvar(cost, worst=10%)": "minimise cvar(cost, 0.9)",
    "\u00a0minimise prob(crashed)\n": "minimise prob(crashed)",
    "maximise prob(return > 1e2)": "maximise prob(return > 100)",
    "maximise prob(docked)": "maximise prob(docked)",
    "minimise prob(lowest(level) < −2)": "minimise prob(lowest(level) < -2)",
    "maximise quantile(return, worst=5%)": "maximise quantile(return, 0.05)",
    "minimise quantile(cost, best=5%)": "minimise quantile(cost, best=5%)",
    "minimise max(peak(heat))": "minimise max(peak(heat))",
    "minimise wang(sum(fuel), .75)": "minimise wang(sum(fuel), 0.75)",
}


@pytest.mark.parametrize("typed", SPELLINGS)
def test_an_objective_has_one_spelling_that_reads_back(typed):
    objective = parse_objective(typed)
    assert str(objective) == SPELLINGS[typed] and parse_goal(str(objective)) == objective


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cvar(return, 0.9)", "'maximise' or 'minimise'"),
        ("maximise cvar(return, 0.9) >= 3", "belongs in a constraint"),
        ("maximise cvar(return, 0.05)", "worst=5%"),
        ("maximise max(return)", "only the best episode"),
        ("maximise quantile(return, 0.95)", "worst=5%"),
        (["maximise mean(return)"], "is text"),
    ],
)
def test_an_unclear_objective_is_refused(text, message):
    with pytest.raises(tb.InputError, match=message):
        tb.train("gamble", objective=text)


def test_an_objective_is_not_taken_for_a_constraint():
    with pytest.raises(tb.InputError, match="--objective"):
        parse(TAIL)


def test_a_sought_event_is_missed_by_an_episode_on_its_level():
    totals = np.array([0.0, 1, 1, 2])
    texts = ("return > 1", "return < 1", "return > 0", "flag")
    chances = [
        [parse_objective(f"{verb} prob({text})").estimate(totals) for text in texts]
        for verb in ("maximise", "minimise")
    ]
    assert chances == [[0.25, 0.25, 0.75, 0.75]] * 2


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("maximise mean(return)", 0),
        (TAIL, -stats.norm.pdf(stats.norm.ppf(0.1)) / 0.1),
        ("minimise quantile(cost, 0.9)", stats.norm.ppf(0.9)),
        ("maximise prob(return > 1)", stats.norm.sf(1)),
    ],
)
def test_the_interval_holds_the_truth_and_is_not_idle(text, truth):
    samples = np.random.default_rng(0).normal(size=(30, 200))
    found = [estimated(parse_objective(text), sample) for sample in samples]
    assert sum(each.lower <= truth <= each.upper for each in found) >= 27
    assert all(each.lower <= each.estimate <= each.upper < each.lower + 1.5 for each in found)


def test_a_paired_difference_shows_a_gain_far_smaller_than_the_spread():
    theirs, noise = np.random.default_rng(0).normal(size=(2, 300))
    ours, low = theirs + 0.02 + 0.01 * noise, parse_objective("minimise cvar(cost, 0.9)")
    mean = difference(parse_objective("maximise mean(return)"), ours, theirs)
    assert (mean.lower, mean.upper) == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval()
    )
    assert advantage(low, difference(low, ours, theirs)) == -1
    assert advantage(low, difference(low, ours[::-1], theirs)) == 0


def test_the_soft_value_at_risk_minimises_the_soft_cvar():
    losses = jnp.array([0.0] * 90 + [1.0] * 7 + [9.0] * 3)
    best = optimize.minimize_scalar(
        lambda eta: float(eta + soft_hinge(losses - eta, 0.5).mean() / 0.1), bounds=(-5, 15)
    )
    assert soft_at_risk(losses, 0.1, 0.5) == pytest.approx(best.x, abs=0.01)


def best_lottery(policies, objective, least_return):
    """Over every policy with a perfect memory. Each objective is on the cost."""
    grid = np.arange(-3, 10.0)

    def means(function):
        return np.array([sum(p * function(r, c) for p, r, c in policy) for policy in policies])

    def least(rows):
        """The least that the largest of the rows can be."""
        count = len(policies)
        bounds = [(0, None)] * count + [(None, None)]
        limits = [*(np.r_[row, -1] for row in rows), np.r_[-means(lambda r, c: r), 0]]
        sums = [0] * len(rows) + [-least_return]
        return optimize.linprog(
            np.eye(count + 1)[-1], limits, sums, [[1] * count + [0]], 1, bounds
        ).fun

    def over(level):
        return least([means(lambda r, c: c > level)])

    def hinge(sign, eta):
        return means(lambda r, c: max(sign * (c - eta), 0))

    return {
        "minimise mean(cost)": lambda: least([means(lambda r, c: c)]),
        "minimise cvar(cost, 0.7)": lambda: min(least([x + hinge(1, x) / 0.3]) for x in grid),
        "maximise cvar(cost, 0.7)": lambda: -min(least([hinge(-1, x) / 0.3 - x]) for x in grid),
        "minimise cvar(cost, best=40%)": lambda: least([x - hinge(-1, x) / 0.4 for x in grid]),
        "minimise prob(cost > 3)": lambda: over(3),
        "maximise prob(cost > 3)": lambda: -least([-means(lambda r, c: c > 3)]),
        "minimise quantile(cost, 0.7)": lambda: next(x for x in grid if over(x) <= 0.3),
        "minimise max(cost)": lambda: next(x for x in grid if over(x) <= 1e-12),
    }[objective]()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "objective",
    [
        *(f"minimise {x}" for x in ("mean(cost)", "max(cost)", "quantile(cost, 0.7)")),
        *(
            f"{x} {y}"
            for x in ("minimise", "maximise")
            for y in ("cvar(cost, 0.7)", "prob(cost > 3)")
        ),
        "minimise cvar(cost, best=40%)",
    ],
)
def test_the_solver_agrees_with_brute_force_with_and_without_a_limit(objective, seed):
    rng = np.random.default_rng(seed)
    chances = rng.permuted(np.pad(rng.dirichlet([2, 2], (3, 2)), [(0, 0), (0, 0), (0, 1)]), axis=2)
    matrices = chances, rng.normal(size=(3, 2, 3)), rng.integers(-1, 4, (3, 2, 3))
    env, policies = tb.tabular(*matrices, horizon=3), episodes_of_every_policy(matrices, 0, 3, [])
    least = tb.solve(env).mean_return - 0.2
    for constraint, floor in ("none", -99), (f"mean(return) >= {least}", least):
        found = tb.solve(env, constraint, objective=objective)
        assert found.objective.estimate == pytest.approx(
            best_lottery(policies, objective, floor), abs=1e-5
        )
        assert found.mean_return >= floor - 1e-7


def test_the_solvers_policy_earns_its_objective_and_the_command_says_so(capsys):
    words = ["solve", "invest", "--constraint", "none", "--objective", TAIL, "--horizon", "5"]
    assert command([*words, "--json"]) == 0
    best = json.loads(capsys.readouterr().out)["objective"]["estimate"]
    policy = tb.solve("invest", "none", objective=TAIL, horizon=5).policy
    played = tb.evaluate(policy, episodes=1500, quiet=True).objective
    assert played.objective == TAIL and played.lower <= best <= played.upper


def test_a_method_that_cannot_train_for_it_refuses_unless_it_is_only_the_tasks_own():
    with pytest.raises(tb.InputError, match="cppo trains only for the mean return"):
        job_of("invest", objective=TAIL, algo="cppo")
    assert (
        job_of("invest", objective="maximize mean(return)", algo="cppo").config()["objective"]
        is None
    )
    job = job_of("hedge", algo="ppo")
    assert job.problem.constraints == () and str(job.objective) == hedge.TASK.objective


def bets(luck=0.9, middle=(2, 0), bold=(4, -12)):
    """A sure 1; a bet that may pay nothing; and one that may lose much, with the best mean."""
    chances, pay = np.broadcast_to([luck, 1 - luck], (2, 3, 2)), [(1, 1), middle, bold]
    return tb.tabular(chances, np.broadcast_to(pay, (2, 3, 2)), np.zeros((2, 3)), horizon=4)


def coins():
    return bets(0.6, (3, 0), (10, -10))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    options = {"steps": 600_000, "episodes": 40_000, "out": out, "quiet": True}
    return tb.train(coins(), objective="maximise cvar(return, 0.5)", **options)


def test_training_reaches_the_optimum_that_the_best_mean_misses(trained):
    text = trained.config["objective"]
    best = tb.solve(coins(), objective=text).objective.estimate
    assert trained.verdict.status == "unconstrained"
    assert trained.verdict.objective.estimate > 0.98 * best
    for action in range(3):  # it takes a memory of the return so far
        fixed = tb.evaluate(lambda _, a=action: a, coins(), objective=text, episodes=2000)
        assert fixed.objective.estimate < 0.98 * best


def test_the_objective_is_saved_judged_again_and_reported(trained, tmp_path):
    loaded = tb.load(trained.path)
    assert loaded.verdict.to_json() == trained.verdict.to_json()
    assert "the objective, cvar(return, 0.5), is" in str(loaded.verdict)
    assert "cvar(return, 0.5)" in next(csv.reader((trained.path / "metrics.csv").open()))
    assert (
        tb.evaluate(loaded, coins(), episodes=50).objective.objective == loaded.config["objective"]
    )
    assert "The objective: return" in tb.report(loaded, tmp_path / "a.html").read_text("utf-8")
    with pytest.raises(tb.InputError, match="its objective is"):
        tb.train(coins(), objective=TAIL, steps=600_000, episodes=40_000, out=trained.path)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["tail-sac", "tail-ppo"])
@pytest.mark.parametrize(
    ("constraint", "objective"),
    [
        ("none", "maximise cvar(return, 0.8)"),
        ("none", "maximise quantile(return, 0.2)"),
        ("none", "maximise prob(return > 7)"),
        ("none", "maximise min(return)"),
        ("prob(return < 0) <= 5%", "maximise cvar(return, 0.5)"),
    ],
)
def test_both_methods_come_near_each_kind_of_optimum(algo, constraint, objective):
    steps = 20_000 if algo == "tail-sac" else 1_000_000
    run = tb.train(bets(), constraint, objective=objective, algo=algo, steps=steps, episodes=20_000)
    best = tb.solve(bets(), constraint, objective=objective).objective.estimate
    assert run.verdict.status in ("met", "unconstrained")
    assert run.verdict.objective.estimate > 0.95 * best


@pytest.mark.slow
def test_a_sweep_ranks_by_the_objective_and_shows_its_baseline(tmp_path):
    (rule := tmp_path / "rule.py").write_text("from tailbound.envs.tasks.hedge import band")
    study = {"envs": ["hedge"], "steps": 20_000, "episodes": 300, "baseline": f"{rule}:band"}
    study |= {"objective": [TAIL, "minimise mean(sum(fees))"], "randomize": {"fee": [0.0, 0.01]}}
    sweep = tb.sweep(study, tmp_path / "out", quiet=True)
    rows = list(csv.DictReader((tmp_path / "out" / "results.csv").open()))
    assert not sweep.failed and TAIL in sweep.table()
    for row, result in zip(rows, sweep.results, strict=True):
        verdict = tb.load(result.path).verdict
        assert float(row["objective_estimate"]) == verdict.objective.estimate
        assert float(row["gain_estimate"]) == verdict.baseline.difference.estimate
    assert "Risk by method" in tb.report(sweep, tmp_path / "a.html").read_text("utf-8")


def test_hedge_pays_the_premium_less_the_payoff_and_has_the_quoted_tails():
    """Delta's tail is quoted as 1.563, and a tuned band's as about 1.40."""
    naked = tb.evaluate(lambda _: np.zeros(1), "hedge", baseline=hedge.delta, episodes=6000)
    assert naked.totals["return"].max() == pytest.approx(2.287, abs=1e-3)
    assert naked.mean_return == pytest.approx(0, abs=0.15)
    found = naked.baseline.verdict.objective
    assert found.lower < -1.563 < found.upper < -1.45
    assert hedge.band([0, 0.5, 0.3, 0.5]) == pytest.approx(0.46)
