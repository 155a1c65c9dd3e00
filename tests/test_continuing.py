"""Runs that are stopped, by a signal or worse, and runs that start from another."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from toys import QUICK, Dice, random_policy, same_arrays, stop_after

import tailbound as tb
from tailbound.learn import defaults
from tailbound.policy.memories import Budget, Nothing
from tailbound.policy.transfer import inherited
from tailbound.risk.grammar import parse
from tailbound.runs import files

LIMIT = "cvar(cost, 0.9) <= 5"
POSIX = pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")


def checkpoint(folder):
    arrays, _ = files.read_tree(folder / "checkpoint.safetensors")
    return {name: array for name, array in arrays.items() if name != "seconds"}


def in_another_process(call, rounds, signal_name):
    """It sends itself the signal after so many rounds, and saves after the first."""
    code = f"""
import itertools, os, signal, sys, psutil
sys.path.append({str(Path(__file__).parent)!r})
import tailbound as tb, toys
from tailbound.runs import loop
rounds = itertools.count(1)
loop.SECONDS_BETWEEN_CHECKPOINTS = -1
def callback(row):
    if next(rounds) == {rounds}:
        print(*(child.pid for child in psutil.Process().children()), flush=True)
        os.kill(os.getpid(), signal.{signal_name})
tb.train({call}, algo="tail-ppo", callback=callback, **toys.QUICK)
"""
    return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


@POSIX
def test_a_killed_compiled_run_ends_bit_for_bit_as_an_unbroken_one(tmp_path):
    whole = tb.train("gamble", out=tmp_path / "whole", **QUICK)
    killed = in_another_process(f"'gamble', out={str(tmp_path / 'cut')!r}", 3, "SIGKILL")
    assert killed.returncode == -signal.SIGKILL
    assert 0 < checkpoint(tmp_path / "cut")["rounds"] < 3
    continued = tb.train("gamble", out=tmp_path / "cut", **QUICK)
    assert same_arrays(checkpoint(continued.path), checkpoint(whole.path))
    for name in ("policy.safetensors", "episodes.csv"):
        assert (continued.path / name).read_bytes() == (whole.path / name).read_bytes()
    assert len((continued.path / "metrics.csv").read_text().splitlines()) == 1 + 8


@POSIX
@pytest.mark.parametrize("name", ["SIGTERM", pytest.param("SIGKILL", marks=pytest.mark.slow)])
def test_a_signal_ends_a_script_and_its_workers_and_the_run_goes_on(name, tmp_path):
    done = in_another_process(f"toys.Dice, {LIMIT!r}, workers=2, out={str(tmp_path)!r}", 3, name)
    assert done.returncode == -getattr(signal, name)
    (worker,) = map(int, done.stdout.split())
    deadline = time.monotonic() + 60
    while psutil.pid_exists(worker) and psutil.Process(worker).status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    saved, rows = checkpoint(tmp_path), []
    assert saved["rounds"] == 3 or name == "SIGKILL"
    tb.train(Dice, LIMIT, out=tmp_path, resume=True, callback=rows.append, **QUICK)
    assert len(rows) == 16 - saved["rounds"]


def test_a_gymnasium_run_restores_all_of_its_learner(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt, match=r"continues this run, given --out .* --resume"):
        tb.train(Dice, LIMIT, out=tmp_path, callback=stop_after(2000), **QUICK)
    saved = checkpoint(tmp_path)
    assert saved["state.rule.0.multiplier.value"] > 0
    (tmp_path / "metrics.csv").unlink()

    def interrupted_at_once(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tailbound.runs.loop._round", interrupted_at_once)
    with pytest.raises(KeyboardInterrupt):
        tb.train(Dice, LIMIT, out=tmp_path, resume=True, **QUICK)
    assert same_arrays(checkpoint(tmp_path), saved)  # loaded and written again, with nothing lost


def test_a_run_keeps_its_own_defaults_when_ours_change(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        tb.train(Dice, LIMIT, out=tmp_path, callback=stop_after(2000), **QUICK)
    monkeypatch.setattr(defaults, "batch", lambda *_: (7, 350))
    assert tb.train(Dice, LIMIT, out=tmp_path, resume=True, **QUICK).steps == 4096
    with pytest.raises(tb.InputError, match="its steps is 4096, not"):
        tb.train(Dice, LIMIT, out=tmp_path, resume=True, episodes=200)


def test_an_inherited_policy_acts_as_its_parent_whatever_it_remembers():
    parent = random_policy(Dice(), Nothing())
    curves = tuple(np.float32([[-3], [0.5], [0.2]]))
    parent = replace(parent, network=replace(parent.network, curves=curves))
    child = inherited(random_policy(Dice(), Budget((parse(LIMIT),) * 2, 4)), parent)
    first, second = parent.episode(0), child.episode(0)
    observations = np.random.default_rng(0).normal(size=(50, 1))
    actions = [[episode.act(x, 1.0) for x in observations] for episode in (first, second)]
    assert actions[0] == actions[1] and len(set(actions[0])) == 2


@pytest.fixture(scope="module")
def greedy(tmp_path_factory):
    algo = tb.PPO(tb.Learning(width=8))
    return tb.train(Dice, algo=algo, out=tmp_path_factory.mktemp("run"), **QUICK | {"steps": 8192})


def test_a_run_starts_from_anothers_policy_under_a_new_limit(greedy, tmp_path):
    warm, cold = [], []
    run = tb.train(Dice, LIMIT, init=greedy.path, out=tmp_path, callback=warm.append, **QUICK)
    tb.train(Dice, LIMIT, callback=cold.append, **QUICK)
    assert warm[0]["return"] > 3.5 and cold[0]["return"] < 2.5
    assert run.policy.signals == ("cost",)
    with pytest.raises(tb.InputError, match="its init is"):
        tb.train(Dice, LIMIT, algo=tb.TailPPO(learning=tb.Learning(width=8)), out=tmp_path, **QUICK)


class Balance(Dice):
    """Only the action 0 ends an episode."""

    def step(self, action):
        self.t += 1
        return np.float32([0.5]), 1.0, bool(action == 0 and self.t > 2), False, {"cost": 0}


@pytest.mark.slow
def test_a_policy_that_outlasts_the_estimate_is_not_cut_and_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr("tailbound.envs.host.env.ENDLESS", 1000)
    with pytest.raises(tb.InputError, match=r"horizon=N.*--init"):
        tb.train(Balance, LIMIT, out=tmp_path, **QUICK)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["horizon"] < 20 and config["settings"]["learning"]["discount"] == 0.99
    run = tb.train(Balance, LIMIT, init=tmp_path, horizon=50, **QUICK)
    assert run.verdict.mean_return == 50
    assert run.policy.normaliser.count > 2 * 4096  # it has seen the steps of both runs


def test_a_start_that_does_not_fit_is_refused(greedy):
    with pytest.raises(tb.InputError, match="The policy observes"):
        tb.train("tws", init=greedy)
    with pytest.raises(tb.InputError, match=r"hidden layers of \[8, 8\]"):
        tb.train(Dice, init=greedy, algo=tb.PPO(tb.Learning(width=16)))
    with pytest.raises(tb.InputError, match="is not a policy"):
        tb.train(Dice, init=[0])


class Dear(Dice):
    scale, steps = 100, 0

    def step(self, action):
        Dear.steps += 1
        return super().step(action)


def test_held_out_data_gives_the_verdict_and_nothing_else(tmp_path):
    limit, before = "cvar(cost, 0.9) <= 9", []
    options = {"out": tmp_path, "callback": lambda _: before.append(Dear.steps), **QUICK}
    run, plain = tb.train(Dice, limit, eval_env=Dear, **options), tb.train(Dice, limit, **QUICK)
    assert same_arrays(run.policy.network, plain.policy.network)
    np.testing.assert_allclose(run.verdict.totals["cost"], 100 * plain.verdict.totals["cost"])
    assert (run.verdict.status, plain.verdict.status) == ("violated", "met")
    assert len(set(before)) == 1
    assert "within the limit on the training environment" in str(tb.load(tmp_path).verdict)
    with pytest.raises(tb.InputError, match='its eval_env is "Dear", not null'):
        tb.train(Dice, limit, resume=True, **options)
    with pytest.raises(tb.InputError, match="but tws gives"):
        tb.train(Dice, limit, eval_env="tws")
