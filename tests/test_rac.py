import numpy as np
import pytest
from gymnasium import spaces
from toys import QUICK, Scripted

import tailbound as tb


@pytest.mark.slow
def test_rac_keeps_the_limit_and_beats_every_stationary_policy():
    verdict = tb.train("hihr", algo="rac", quiet=True).verdict
    assert verdict.status == "met"
    assert verdict.mean_return >= 12  # no stationary policy passes 8.64


@pytest.mark.slow
def test_rac_paper_holds_a_mean_only_if_its_multiplier_moves():
    def mean_cost(rate):
        options = {"algo": tb.RACPaper(multiplier_rate=rate), "steps": 1_500_000, "quiet": True}
        return tb.train("tws", "mean(cost) <= 40", **options).verdict.checks[0].estimate

    assert 30 <= mean_cost(1.0) <= 41
    assert mean_cost(0.0) > 49


@pytest.mark.parametrize(
    ("method", "backward", "actions", "constraint"),
    [
        (tb.RACPaper, "linear", spaces.Discrete(2), "max(cost) <= 1"),
        (tb.RACPaper, "nn", spaces.Box(-1, 1, (2,)), "wang(cost, 0.75) <= 1"),
        (tb.RAC, "spline", spaces.MultiDiscrete([2, 3]), "prob(cost > 1) <= 5%"),
    ],
)
@pytest.mark.slow
def test_each_class_trains_saves_loads_and_exports(method, backward, actions, constraint, tmp_path):
    env, rows = Scripted([{"cost": 0.5}, {"cost": 0}, {"cost": 1}], actions), []
    settings = tb.Learning(width=8, linear_policy=backward == "linear")
    algo = method(critics=tb.Critics(backward), learning=settings)
    run = tb.train(env, constraint, algo=algo, out=tmp_path / "run", callback=rows.append, **QUICK)
    assert np.isfinite(list(rows[-1].values())).all()
    assert run.policy.network.widths == ([] if backward == "linear" else [8, 8])

    def played(policy):
        taken = []
        env = Scripted([{"cost": 0.5}, {"cost": 0}, {"cost": 1}], actions)
        step, env.step = env.step, lambda action: taken.append(action) or step(action)
        tb.evaluate(policy, lambda: env, "none", episodes=1, quiet=True)
        return np.array(taken[-3:])

    expected = played(run.policy)
    np.testing.assert_array_equal(played(tmp_path / "run"), expected)
    np.testing.assert_allclose(played(tb.export(run, tmp_path / "p.onnx")), expected, atol=1e-4)


def test_bad_settings_are_named():
    with pytest.raises(tb.InputError, match="linear, nn, spline"):
        tb.Critics(backward="cosine")
    with pytest.raises(tb.InputError, match="rac-paper takes exactly one"):
        tb.train("tws", "min(return) >= 0", algo="rac-paper")
