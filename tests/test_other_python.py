"""A simulator in a Python that has NumPy and nothing else."""

import gc
import json
import os
import pickle
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import psutil
import pytest
from toys import random_policy, same_arrays

import tailbound as tb
from tailbound.cli.main import run as command
from tailbound.envs.info import inspect_env
from tailbound.envs.naming import factory_for
from tailbound.errors import SimulatorError
from tailbound.pipes import as_bytes
from tailbound.policy.memories import Nothing
from tailbound.risk.constraint import totals_of

LIMIT = "cvar(cost, 0.9) <= 30"
SHORT = {"steps": 1024, "episodes": 100, "quiet": True}
PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"
OLD_GYM = {
    "__init__": "from gym import envs, spaces",
    "envs": """
from types import SimpleNamespace
tank = SimpleNamespace(entry_point="sim:Tank", max_episode_steps=3, _kwargs={"size": 2.0})
registry = SimpleNamespace(env_specs={"Tank-v0": tank})
""",
    "spaces": """
import numpy as np
class Box:
    def __init__(self, low, high):
        self.low, self.high, self.dtype = np.array(low), np.array(high), np.float64
class Discrete:
    def __init__(self, n):
        self.n = n
""",
}
SIMULATOR = '''
import contextlib, os, signal, time
import numpy as np
from gym import spaces

class Tank:
    """It has the interface of Gym 0.21, draws globally, and writes over what it has returned."""
    observation_space, action_space = spaces.Box([0, 0], [9, 9]), spaces.Discrete(3)

    def __init__(self, size=1.0, fault=""):
        self.size, self.fault, self.seen, self.info, self.resets = size, fault, np.zeros(2), {}, 0

    def reset(self):
        self.t, self.resets, self.seen[:] = 0, self.resets + 1, np.random.random(2)
        return self.seen

    def step(self, action):
        self.t, self.seen[:] = self.t + 1, np.random.random(2)
        if self.fault == "dies":
            os.write(2, b"the licence has run out\\n")
            os._exit(3)
        if self.fault.startswith("hangs") and self.resets == 100:
            with contextlib.suppress(FileExistsError), open("interrupted", "x"):
                time.sleep(0.3)
                os.kill(int(self.fault.split()[1]), signal.SIGINT)
            time.sleep(600)
        if self.fault == "raises":
            raise OverflowError("the tank burst")
        wear = self.resets / 200 if self.fault == "wears" else 0
        self.info.update(cost=np.float32(self.size * self.seen[0] * action + wear), part=self)
        return self.seen, float(action), self.t == 5, self.info
'''


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=os.name != "nt")
    (packages,) = folder.glob("[lL]ib/**/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return folder / PYTHON


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    Path("sim.py").write_text(SIMULATOR)
    Path("gym").mkdir()
    for name, text in OLD_GYM.items():
        Path("gym", f"{name}.py").write_text(text)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "gym"]:
        del sys.modules[name]


def test_the_other_python_has_none_of_our_packages(python):
    assert subprocess.run([python, "-c", "import gymnasium"], capture_output=True).returncode


def test_it_gives_the_same_run_as_here_with_any_workers_and_leaves_no_process(python, capsys):
    before = set(psutil.Process().children())
    here = tb.train("sim.py:Tank", LIMIT, repeat=2, **SHORT)
    for workers in (1, 3):
        options = SHORT | {"env_python": python, "workers": workers, "quiet": False}
        there = tb.train("sim.py:Tank", LIMIT, repeat=2, **options)
        assert same_arrays(there.policy, here.policy)
        assert there.verdict.to_json() == here.verdict.to_json()
    assert "in 3 processes" in capsys.readouterr().err and there.verdict.status == "met"
    gc.collect()
    assert set(psutil.Process().children()) <= before


def test_every_command_takes_it_and_none_starts_it_unasked(python, capsys):
    there = ["--env", "Tank-v0", "--env-python", str(python)]
    assert command(["check", *there[1:], "--episodes", "3", "--json"]) == 0
    seen = json.loads(capsys.readouterr().out)
    assert (seen["horizon"], seen["python"]) == (3, str(python))
    assert seen["unusable"] == {"part": "not a number"}
    sizes = ["--steps", "1024", "--episodes", "100", "--repeat", "2", "--out", "run"]
    assert command(["train", *there[1:], "--constraint", LIMIT, *sizes]) == 0
    assert command(["evaluate", "run", *there, "--episodes", "100"]) == 0
    assert command(["report", "run", *there]) == 0
    assert command(["evaluate", "run"]) == 2
    assert "Name the environment" in capsys.readouterr().err


def test_a_rule_is_stressed_there_by_an_argument(python):
    options = {"env": "Tank-v0", "env_python": python, "episodes": 100, "quiet": True}
    stress = tb.stress(lambda _: 2, "size", [1, 50], constraint=LIMIT, **options)
    assert [level["status"] for level in stress.to_json()["levels"]] == ["met", "violated"]


def test_wear_is_found_there_too(python):
    options = {"env_kwargs": {"fault": "wears"}, "env_python": python, "quiet": True}
    verdict = tb.evaluate(lambda _: 1, "sim.py:Tank", LIMIT, episodes=200, **options)
    assert verdict.status == "undecided" and "no fair sample" in verdict.checks[0].reason


@pytest.mark.parametrize(
    ("env", "kwargs", "kind", "told"),
    [
        ("absent:Env-v0", {}, tb.InputError, "No module named 'absent'"),
        ("Tank-v1", {}, tb.InputError, "Did you mean 'Tank-v0'"),
        ("sim.py:Tank", {"sise": 1}, tb.InputError, "unexpected keyword argument 'sise'"),
        ("sim.py:Tank", {"size": object()}, tb.InputError, "size cannot be sent"),
        ("sim.py:Tank", {"fault": "dies"}, SimulatorError, r"(?s)status 3.*licence has run out"),
        (
            "sim.py:Tank",
            {"fault": "raises"},
            SimulatorError,
            r"(?s)sim.py.*OverflowError: the tank",
        ),
        (object, {}, tb.InputError, "name the environment as text"),
    ],
)
def test_a_failure_is_one_message_with_that_sides_own_error(python, env, kwargs, kind, told):
    with pytest.raises(kind, match=told):
        tb.check(env, env_kwargs=kwargs, env_python=python)


def test_an_interruption_ends_interpreters_that_are_stuck(python, monkeypatch):
    monkeypatch.setattr("tailbound.envs.foreign.interpreter.SECONDS_TO_CLOSE", 1)
    before = set(psutil.Process().children())
    policy = random_policy(inspect_env(factory_for("sim.py:Tank"), totals_of(())).facts, Nothing())
    options = {"env_python": python, "env_kwargs": {"fault": f"hangs {os.getpid()}"}, "workers": 2}
    with pytest.raises(KeyboardInterrupt):
        tb.evaluate(policy, "sim.py:Tank", episodes=20_000, quiet=True, **options)
    assert set(psutil.Process().children()) <= before


def test_so_is_a_python_that_cannot_serve(tmp_path):
    venv.create(tmp_path / "empty", symlinks=os.name != "nt")
    with pytest.raises(tb.InputError, match="No module named 'numpy'"):
        tb.check("sim.py:Tank", env_python=tmp_path / "empty" / PYTHON)
    with pytest.raises(tb.InputError, match="Cannot run nowhere/python"):
        tb.check("sim.py:Tank", env_python="nowhere/python")


def test_a_message_names_nothing_of_numpys():
    message = [np.float32(0.5), np.arange(6).reshape(2, 3).T, np.ma.array([1, 2], mask=[0, 1])]
    data = as_bytes({"values": message, "other": psutil.Process})
    assert b"numpy" not in data
    number, array, masked = pickle.loads(data)["values"]
    assert type(number) is np.float32 and masked.tolist() == [1, None]
    assert array.tolist() == [[0, 3], [1, 4], [2, 5]] and array.flags.writeable


@pytest.mark.slow
def test_the_solver_and_a_heavier_body_work_through_it():
    there = {"env_python": sys.executable}
    assert tb.solve("FrozenLake-v1", **there).mean_return == tb.solve("FrozenLake-v1").mean_return
    options = {"env": "Hopper-v5", "episodes": 3, "quiet": True}
    rule = lambda _: np.zeros(3)  # noqa: E731
    both = [
        tb.stress(rule, "mass", [0.5, 2], **options, **where).to_json() for where in ({}, there)
    ]
    assert both[0] == both[1]
