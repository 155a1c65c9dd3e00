import json
import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from toys import QUICK, Dice, random_policy, same_arrays

import tailbound as tb
from tailbound.envs.host.process_vec_env import processes_for
from tailbound.policy.memories import Nothing

LIMIT = "cvar(cost, 0.9) <= 5"
POLICY = random_policy(Dice(), Nothing())


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = psutil.Process().children()
    yield
    assert psutil.Process().children() == before


def costs(env, workers):
    return tb.evaluate(POLICY, env, LIMIT, episodes=40, workers=workers).totals["cost"]


@pytest.mark.parametrize(
    ("seconds_per_step", "steps", "cores", "processes"),
    [
        (1e-2, 10**6, 2, 2),
        (1e-2, 10**6, 64, 32),
        (1e-2, 10**6, 24, 16),  # two copies in each is as fast as one or two in each
        (1e-2, 100, 8, 1),
        (1e-5, 10**8, 8, 1),
    ],
)
def test_only_slow_environments_get_processes(seconds_per_step, steps, cores, processes):
    assert processes_for(seconds_per_step, 32, steps, cores) == processes


@pytest.mark.parametrize("generator", ["seeded", "numpy"])
def test_the_number_of_processes_never_changes_a_run(generator, capsys):
    options = QUICK | {"env_kwargs": {"generator": generator}, "repeat": 3, "quiet": False}
    one, three = (tb.train(Dice, LIMIT, workers=workers, **options) for workers in (1, 3))
    assert capsys.readouterr().err.count("copies in 3 processes") == 1
    assert same_arrays(one.policy, three.policy)
    assert same_arrays(one.verdict.totals, three.verdict.totals)


def test_a_file_is_imported_again_by_a_worker_and_may_print(tmp_path, capfd):
    text = "import threading, toys\nLOCK = threading.Lock()\nclass Loud(toys.Dice):\n"
    text += "    def draw(self):\n        with LOCK:\n            print('noise')\n"
    text += "            return super().draw()"
    (tmp_path / "loud.py").write_text(text)
    np.testing.assert_array_equal(costs(f"{tmp_path}/loud.py:Loud", 2), costs(Dice, 1))
    assert "in 2 processes" in capfd.readouterr().err


def test_what_a_worker_cannot_make_stays_in_one_process(capsys):
    lock = threading.Lock()
    np.testing.assert_array_equal(costs(lambda: lock and Dice(), 2), costs(Dice, 1))
    assert "in one process, as another cannot make" in capsys.readouterr().err


def test_a_setting_that_a_worker_would_miss_keeps_it_in_one_process(capsys, monkeypatch):
    plain = costs(Dice, 1)
    monkeypatch.setattr(Dice, "scale", 100)
    np.testing.assert_allclose(costs(Dice, 2), 100 * plain)
    assert "plays differently in another" in capsys.readouterr().err


def test_so_does_a_setting_that_no_trial_shows(capsys, monkeypatch):
    monkeypatch.setattr("tailbound.envs.host.process_vec_env.processes_for", lambda *_: 2)
    costs(Dice, None)
    assert "in 2 processes" in capsys.readouterr().err
    monkeypatch.setattr(Dice, "rare_fine", 100)
    costs(Dice, None)
    assert "in one process, as Dice.rare_fine differs" in capsys.readouterr().err


class FailsInAWorker(Dice):
    def __init__(self, parent, how):
        super().__init__()
        self.parent, self.how, self.steps = parent, how, 0

    def step(self, action):
        self.steps += 1
        observation, *rest = super().step(action)
        if os.getpid() != self.parent and self.steps == 103:
            return self.fail(), *rest
        return observation, *rest

    def fail(self):
        if self.how == "raise":
            raise ZeroDivisionError("the simulator's own message")
        if self.how == "die":
            os._exit(9)
        return np.float32([np.nan])


@pytest.mark.parametrize(
    ("how", "error", "told"),
    [
        ("raise", ZeroDivisionError, r"(?s)own message.*test_workers.py.*in fail"),
        pytest.param(
            "nan",
            tb.InputError,
            "At step . of an episode, entry 0 of the observation is nan",
            marks=pytest.mark.slow,
        ),
        ("die", RuntimeError, "died with status 9"),
    ],
)
def test_a_failure_in_a_worker_reaches_the_user_and_the_run_goes_on(how, error, told, tmp_path):
    options = QUICK | {"out": tmp_path, "repeat": 3, "steps": 8192, "resume": True}
    env = partial(FailsInAWorker, os.getpid(), how)
    with pytest.raises(error, match=told):
        tb.train(env, LIMIT, workers=2, **options)
    rows = []
    tb.train(env, LIMIT, workers=1, callback=rows.append, **options)
    assert rows[0]["steps"] > rows[1]["steps"] - rows[0]["steps"]


SCRIPT = """
import json, sys

def refuse(event, arguments):
    assert not event.startswith(("socket.connect", "socket.send", "socket.getaddrinfo")), event

sys.addaudithook(refuse)
sys.modules.update(dict.fromkeys(["mujoco", "pygame", "matplotlib", "onnx"]))

import tailbound as tb
import toys

class Dice(toys.Dice):
    def render(self):
        raise AssertionError("rendered")

options = {"algo": "tail-ppo", "workers": 2, "repeat": 3, "steps": 4096, "episodes": 200}
run = tb.train(Dice, "cvar(cost, 0.9) <= 5", **options)
try:
    tb.export(run, "policy.onnx")
except tb.InputError as error:
    print(json.dumps([run.verdict.totals["cost"].tolist(), str(error)]))
"""


@pytest.mark.parametrize(
    "form", ["script", pytest.param("no file, as in a notebook", marks=pytest.mark.slow)]
)
def test_an_unguarded_script_with_no_extras_or_network_gives_the_same_run(form, tmp_path):
    (tmp_path / "main.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, *(["main.py"] if form == "script" else ["-c", SCRIPT])],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent), "DISPLAY": ""},
        capture_output=True,
        text=True,
    )
    assert "in 2 processes" in done.stderr
    totals, missing_extra = json.loads(done.stdout)
    assert totals == tb.train(Dice, LIMIT, repeat=3, **QUICK).verdict.totals["cost"].tolist()
    assert "pip install" in missing_extra
