"""Every spelling of "never" trains alike, and is judged in the user's own words."""

import json
from dataclasses import replace

import pytest
from toys import Ledge, job_of, same_arrays, stop_after

import tailbound as tb
from tailbound.runs import job as jobs

ZERO = [
    "prob(cost > 0) <= 0",
    "cvar(cost, 0.999) <= 0",
    "mean(cost) <= 0",
    "wang(cost, 0.75) <= 0",
]
TINY = {"algo": "tail-ppo", "steps": 4096, "episodes": 40, "quiet": True}


class Rebate(Ledge):
    """A step back refunds its length, so the cost has either sign."""

    def step(self, state, action, key):
        return super().step(state, action, key)._replace(info={"cost": action[0]})


def training_of(constraint, env=Ledge, **arguments):
    job = job_of(env, constraint, **arguments)
    return replace(job.problem, geometry=None), job.plan, job.method


@pytest.mark.parametrize("algo", [tb.TailPPO(), pytest.param(tb.TailSAC(), marks=pytest.mark.slow)])
def test_a_method_is_given_the_same_problem_for_every_spelling(algo):
    same = [(text, "max(cost) <= 0") for text in ZERO]
    same += [
        ("prob(cost > 2) <= 0", "max(cost) <= 2"),
        ("prob(return < 1) <= 0", "min(return) >= 1"),
    ]
    wanted = {hard: training_of(hard, algo=algo) for hard in {hard for _, hard in same}}
    for text, hard in same:
        assert training_of(text, algo=algo) == wanted[hard]


@pytest.mark.parametrize(
    ("env", "text", "arguments"),
    [
        (Ledge, "prob(cost > 0) <= 0.01", {}),
        (Ledge, "cvar(cost, best=50%) <= 0", {}),
        (Ledge, "mean(return) >= 0", {}),
        (Rebate, "mean(cost) <= 0", {}),
        (Ledge, "mean(cost) <= 0", {"cover": (0, 2)}),
    ],
)
def test_a_limit_that_allows_a_breach_is_trained_as_written(env, text, arguments):
    problem, *_ = training_of(text, env, **arguments)
    assert [str(constraint) for constraint in problem.constraints] == [text]


@pytest.mark.slow
def test_two_spellings_learn_the_same_policy_and_each_verdict_keeps_its_own():
    hard, mean = (tb.train(Ledge, text, **TINY) for text in ("max(cost) <= 0", "mean(cost) <= 0"))
    assert same_arrays(hard.policy.network, mean.policy.network)
    assert mean.config["constraints"] == [mean.verdict.checks[0].constraint] == ["mean(cost) <= 0"]


def test_the_verdict_is_given_the_spelling_that_was_written():
    job = job_of(Ledge, ZERO[0])
    assert [*map(str, job.constraints)] == job.config()["constraints"] == [ZERO[0]]


def test_a_flag_that_may_never_be_raised_is_a_hard_limit_too():
    texts = "max(peak(cost)) <= 0", "prob(cost) <= 0", "prob(cost) <= 0.01"
    peak, flag, rare = (training_of(t, algo=tb.TailPPO(), horizon=50)[0].resolved for t in texts)
    assert peak == flag != rare


@pytest.mark.slow
def test_a_run_that_was_begun_under_its_own_spelling_continues_under_it(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(jobs, "is_never", lambda *_: False)
        tb.train(Ledge, "mean(cost) <= 0", out=tmp_path, callback=stop_after(1024), **TINY)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["nevers"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    rows = []
    tb.train(Ledge, "mean(cost) <= 0", out=tmp_path, resume=True, callback=rows.append, **TINY)
    assert rows[0]["steps"] > 1024 and "multiplier of mean(cost) <= 0" in rows[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "then"),
    [("prob(cost > 2) <= 0", "prob(cost > 3) <= 0"), ("mean(cost) <= 0", "mean(cost) <= 0")],
)
def test_a_never_is_retargeted_in_its_own_spelling(first, then):
    run = tb.train(Ledge, first, **TINY | {"algo": tb.TailSAC(updates=40)})
    assert tb.retarget(run, then, env=Ledge, quiet=True).verdict.checks[0].constraint == then
