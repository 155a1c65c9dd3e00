"""Simulators that exit, move, print, hang, read flags, or start only once."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from toys import Dice, Endless, job_of

import tailbound as tb
from tailbound.cli.main import run
from tailbound.envs.host import trial, watchdog

LIMIT = "mean(cost) <= 9"
SHORT = {"steps": 512, "episodes": 60, "quiet": True}
COMMAND = [sys.executable, "-m", "tailbound.cli"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


def write(top="", method="reset", line="pass"):
    """An environment that carries out that line before that method."""
    text = f"import argparse, ctypes, os, sys, toys\n{top}\nclass Sim(toys.Dice):\n"
    text += f"    def {method}(self, *args, **options):\n        {line}\n"
    Path("sim.py").write_text(f"{text}        return super().{method}(*args, **options)\n")
    return "sim.py:Sim"


@pytest.mark.parametrize("method", ["__init__", "reset", "step", "close"])
def test_an_environment_that_exits_gives_a_message_and_status_1(method, capsys):
    assert run(["check", write(method=method, line="sys.exit()")]) == 1
    assert "ended the process with sys.exit" in capsys.readouterr().err


def test_so_does_one_that_exits_in_a_worker(capsys):
    line = "sys.argv[0] == '-c' and next(STEPS) > 500 and sys.exit(0)"
    env = write("STEPS = iter(range(10**9))", "step", line)
    assert run(["train", env, "--steps", "9000", "--workers", "2"]) == 1
    assert "error: The environment" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["os._exit(0)", "ctypes.CDLL(None).exit(0)"])
def test_an_exit_that_python_cannot_catch_is_not_status_0(line):
    done = subprocess.run([*COMMAND, "check", write(line=line)], capture_output=True, text=True)
    assert done.returncode == 1 and "ended the process" in done.stderr


def test_native_output_and_flags_of_its_own_leave_the_json_whole():
    line = "argparse.ArgumentParser().parse_args(); ctypes.CDLL(None).puts(b'ready')"
    env = write("os.system('echo starting')", "__init__", line)
    done = subprocess.run([*COMMAND, "check", env, "--json"], capture_output=True, text=True)
    assert json.loads(done.stdout)["horizon"] == 4 and "ready" in done.stderr


@pytest.mark.slow
def test_a_closed_pipe_costs_neither_the_run_nor_its_status():
    flags = ["--constraint", "mean(cost) <= 0.1", "--steps", "512", "--episodes", "60"]
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "train", write(line="print('reset')"), *flags, "--out", "run"]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 3
    os.close(writer)
    assert tb.load("run").verdict.status == "violated"


def test_a_file_sees_none_of_our_flags_and_is_named_if_it_needs_some(monkeypatch):
    monkeypatch.setattr(sys, "argv", arguments := ["script.py", "--mine"])
    assert tb.check(write("argparse.ArgumentParser().parse_args()"), episodes=1).horizon == 4
    with pytest.raises(tb.InputError, match=r"sim.py exited when it was imported"):
        tb.check(write("p = argparse.ArgumentParser(); p.add_argument('x'); p.parse_args()"))
    assert sys.argv == arguments


class InScratch(Dice):
    """Keeps its time in a file, in a folder of its own."""

    def __init__(self):
        super().__init__()
        Path(folder := f"scratch/{id(self)}").mkdir(parents=True, exist_ok=True)
        os.chdir(folder)

    t = property(lambda _: int(Path("t").read_text()), lambda _, t: Path("t").write_text(str(t)))


def test_each_copy_keeps_its_own_folder_and_we_keep_ours(tmp_path):
    assert tb.check(InScratch, episodes=1).seeds == "seeded"
    trained = tb.train(InScratch, LIMIT, out="run", **SHORT)
    assert (trained.verdict.status, Path.cwd()) == ("met", tmp_path)
    assert tb.load("run").verdict.episodes == 60


def test_a_file_that_moves_when_imported_finds_its_data_there(tmp_path):
    Path("model/data").mkdir(parents=True)
    env = write("os.chdir('model')", "step", "assert os.path.isdir('data')")
    assert tb.train(env, LIMIT, out="run", workers=2, **SHORT).verdict.status == "met"
    assert Path.cwd() == tmp_path and Path("run/verdict.json").exists()


def engine(releases):
    running = []

    class OneEngine(Dice):
        def reset(self, **options):
            if running not in ([], [self]):
                raise RuntimeError("the engine is running")
            running[:] = [self]
            return super().reset(**options)

        def close(self):
            if releases and self in running:
                running.clear()

    return OneEngine


def test_a_simulator_that_can_be_open_only_once_gets_one_copy_at_a_time():
    assert tb.check(engine(True), episodes=1).seeds == "single"
    trained = tb.train(engine(True), LIMIT, **SHORT)
    assert (trained.verdict.status, trained.config["plan"]["slots"]) == ("met", 1)
    assert tb.evaluate(trained, engine(True), episodes=60).status == "met"
    with pytest.raises(tb.InputError, match=r"engine is running.*release the simulator"):
        tb.check(engine(False))


@pytest.mark.parametrize("seeds", ["range(1000)", "range(1, 9)"])
def test_a_seed_that_is_an_index_gets_the_way_to_map_it(seeds):
    with pytest.raises(tb.InputError, match="seed % N"):
        tb.check(write(line=f"assert options['seed'] is None or options['seed'] in {seeds}"))
    with pytest.raises(ZeroDivisionError):
        tb.check(write(line="1 / 0"))


def test_an_info_of_none_is_an_empty_one():
    class Quiet(Dice):
        def step(self, action):
            *outcome, ended, _ = super().step(action)
            return *outcome, ended, {"cost": 2} if ended else None

    assert tb.train(Quiet, LIMIT, **SHORT).verdict.checks[0].estimate == 2
    assert tb.check(Quiet).signals["cost"].reported == 0.25


def test_a_step_that_does_not_return_is_reported(monkeypatch):
    lines, said = [], threading.Event()

    def say(line, **_):
        lines.append(line)
        said.set()

    class Stalls(Dice):
        def step(self, action):
            assert said.wait(60)
            return super().step(action)

    monkeypatch.setattr(watchdog, "SECONDS_OF_PATIENCE", 0.2)
    monkeypatch.setattr(watchdog, "TIMES_THE_LONGEST", 0)
    monkeypatch.setattr(watchdog, "print", say, raising=False)
    tb.check(Stalls, episodes=1)
    assert "has not answered" in lines[0]


def test_a_slow_reset_is_spread_over_a_whole_episode(monkeypatch):
    clock = [0.0]

    class SlowToReset(Endless):
        def reset(self, **options):
            clock[0] += 2
            return super().reset(**options)

        def step(self, action):
            clock[0] += 0.001
            return super().step(action)

    monkeypatch.setattr(trial, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    env_info = job_of(SlowToReset, horizon=1000, history=0).env_info
    assert env_info.seconds_per_step == pytest.approx(0.003, rel=0.02)
