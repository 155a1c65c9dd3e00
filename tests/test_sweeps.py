"""Whole sweeps on each launcher, with runs that fail, are killed and are pre-empted."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from ray_cluster import two_nodes

import tailbound as tb
from tailbound.cli.main import run
from tailbound.runs.files import read_tree
from tailbound.sweeps import slurm_states

STUDY = """
envs = ["tws"]
algos = ["ppo"]
seeds = [0, 1]
steps = 4096
episodes = 100
width = 4
callback = "hooks.py:pause"
"""
HOOKS = """
import os, pathlib, sys, time
import toys

def pause(row):
    "If asked to, one run stops half way, says who it is, and waits to be disturbed."
    if row["steps"] == 2048:
        try:
            os.rename("pause", "pausing")
        except FileNotFoundError:
            return
        pathlib.Path("pausing").write_text(str(os.getpid()))
        os.rename("pausing", "paused")
        while os.path.exists("paused"):
            time.sleep(0.1)

class Raises(toys.Dice):
    def step(self, action):
        raise KeyError("=no fuel")

class Crashes(toys.Dice):
    def step(self, action):
        if os.fork() == 0:
            time.sleep(300)  # a simulator of its own, which holds every pipe open
        os._exit(7)

class Wanders(toys.Dice):
    def reset(self, **options):
        os.chdir(os.path.join(os.path.dirname(os.path.abspath(__file__)), "scratch"))
        return super().reset(**options)

class Vanishes(toys.Dice):
    def step(self, action):
        os._exit(0)

def quits():
    sys.exit()
"""


def results(out):
    names = ("policy.safetensors", "episodes.csv", "results.md")
    return {path.relative_to(out): path.read_bytes() for name in names for path in out.rglob(name)}


def prepared(folder):
    (folder / "study.toml").write_text(STUDY)
    (folder / "hooks.py").write_text(HOOKS)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return tb.sweep(prepared(folder), folder / "out", workers=1).path


@pytest.fixture
def study(tmp_path):
    (tmp_path / "pause").touch()
    return prepared(tmp_path)


def paused(study, alive):
    deadline = time.monotonic() + 300
    while not (study.parent / "paused").exists():
        assert alive()
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return psutil.Process(int((study.parent / "paused").read_text()))


@contextmanager
def sweeping(study, **options):
    """Gives the process of the run that has paused. The sweep must then end with no failure."""
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(tb.sweep, study, study.parent / "out", **options)
        yield paused(study, lambda: not sweep.done() or sweep.result().failures() == "-")
        assert sweep.result().failures() == ""


def logs(study):
    return "".join(path.read_text() for path in (study.parent / "out").rglob("seed-*.log"))


def test_each_run_has_a_row_that_agrees_with_its_folder(unbroken):
    rows = list(csv.DictReader((unbroken / "results.csv").read_text().splitlines()))
    assert [row["seed"] for row in rows] == ["0", "1"]
    for row in rows:
        saved = tb.load(unbroken / row["folder"])
        assert (row["status"], row["width"]) == (saved.verdict.status, "4")
        assert float(row["return"]) == saved.verdict.mean_return
        assert float(row["risk"]) == saved.verdict.checks[0].estimate
        assert saved.config["seed"] == int(row["seed"])


def test_failures_stop_no_other_run_and_only_what_is_left_is_done(unbroken, tmp_path, capsys):
    study, out = prepared(tmp_path), shutil.copytree(unbroken, tmp_path / "out")
    broken = '[[block]]\nenvs = ["hooks.py:Raises", "hooks.py:Crashes"]\nseeds = [0]\n'
    study.write_text(f"{STUDY}{broken}[[block]]\nseeds = [0, 1, 2]")
    before = {path: path.stat().st_mtime_ns for path in out.rglob("seed-*/*")}
    assert run(["sweep", str(study), "--out", str(out), "--format", "markdown"]) == 1
    printed = capsys.readouterr()
    assert "5 runs, of which 3 are left" in printed.err
    assert "0/1 run, 1 failed" in printed.out
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    errors = ["KeyError: '=no fuel'", "its process died (exit status 7)", "", "", ""]
    assert [row["error"] for row in rows] == errors
    assert all(error in printed.err for error in errors)
    assert rows[-1]["status"] in ("met", "violated", "undecided")
    assert 'raise KeyError("=no fuel")' in logs(study)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert len(tb.sweep(study, out, dry_run=True).failed) == 2
    study.write_text(STUDY)
    assert run(["sweep", str(study), "--out", str(out)]) == 0  # though its limit is violated


@pytest.mark.slow
def test_an_environment_may_change_folder_and_one_that_exits_fails_in_words(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path)
    envs = '["hooks.py:Wanders", "hooks.py:quits", "hooks.py:Vanishes"]'
    prepared(tmp_path).write_text(STUDY.replace('["tws"]', envs).replace("[0, 1]", "[0]"))
    wanders, quits, vanishes = tb.sweep("study.toml", "out").results
    assert tb.load(tmp_path / wanders.path).steps == 4096
    assert not any((tmp_path / "scratch").iterdir())
    assert (quits.status, vanishes.status) == ("failed", "failed")
    assert "exit" in quits.error.lower()
    assert "ended the process with exit status 0" in vanishes.error


def test_ones_own_environment_is_reused_only_when_vouched_for(unbroken, tmp_path):
    study, out = prepared(tmp_path), shutil.copytree(unbroken, tmp_path / "out")
    for config in out.rglob("config.json"):
        config.write_text(config.read_text().replace('"own_env": false', '"own_env": true'))
    with pytest.raises(tb.InputError, match="--resume"):
        tb.sweep(study, out)
    assert all(result.finished for result in tb.sweep(study, out, resume=True).results)


@pytest.mark.slow
def test_ctrl_c_saves_every_run_and_the_same_command_goes_on(unbroken, study):
    out = study.parent / "out"
    command = [sys.executable, "-m", "tailbound.cli", "sweep", str(study), "--out", str(out)]
    paths = {"PYTHONPATH": str(Path(__file__).parent)}
    with subprocess.Popen([*command, "--workers", "1"], env=os.environ | paths) as sweep:
        trainer = paused(study, lambda: sweep.poll() is None)
        sweep.send_signal(signal.SIGINT)
    assert sweep.returncode == 130
    assert not trainer.is_running()
    tb.sweep(study, out, workers=2)
    assert "continuing from step 2,048" in logs(study)
    assert results(out) == results(unbroken)


@pytest.mark.slow
def test_a_two_node_ray_cluster_that_loses_a_worker_gives_the_same_bytes(unbroken, study):
    with two_nodes() as (address, cluster), sweeping(study, on="ray", address=address) as trainer:
        started = cluster.children(recursive=True)
        assert [process.name() for process in started].count("raylet") == 2
        assert trainer in started
        trainer.kill()
    assert logs(study).count("saving in") == 3
    assert results(study.parent / "out") == results(unbroken)


@pytest.mark.slow
def test_a_private_ray_listens_on_loopback_alone_and_leaves_nothing(study, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")  # which it must not join
    study.write_text(STUDY.replace("[0, 1]", "[0]"))
    before, addresses = set(psutil.Process().children(recursive=True)), set()
    with sweeping(study, on="ray"):
        started = set(psutil.Process().children(recursive=True)) - before
        for process in started:
            with suppress(psutil.NoSuchProcess):
                ends = (
                    end for link in process.net_connections() for end in (link.laddr, link.raddr)
                )
                addresses |= {end.ip.removeprefix("::ffff:") for end in ends if end}
        (study.parent / "paused").unlink()
    assert addresses
    assert all(ip_address(address).is_loopback for address in addresses)
    alive = psutil.wait_procs(started, timeout=20)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.slow
def test_a_pre_empted_slurm_job_is_requeued_and_goes_on(unbroken, study):
    study.write_text(f'{STUDY}[slurm]\ncluster = "local"\npartition = "any"')
    with sweeping(study, on="slurm") as trainer:
        trainer.send_signal(signal.SIGUSR2)
    assert "continuing from step 2,048" in logs(study)
    assert results(study.parent / "out") == results(unbroken)


@pytest.mark.slow
def test_a_cancelled_slurm_job_saves_its_run(study, monkeypatch):
    monkeypatch.setattr(slurm_states, "SECONDS_TO_SETTLE", 0)
    study.write_text(f'{STUDY.replace("[0, 1]", "[0]")}[slurm]\ncluster = "local"')
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(tb.sweep, study, study.parent / "out", on="slurm")
        paused(study, lambda: not sweep.done()).terminate()
        (result,) = sweep.result().failed
    assert "the same command continues it" in result.error
    assert read_tree(result.path / "checkpoint.safetensors")[0]["rounds"] > 0


def test_slurm_is_given_the_options_and_its_refusal_is_passed_on(study, monkeypatch):
    monkeypatch.setenv("PATH", str(study.parent))
    with pytest.raises(tb.InputError, match="no sbatch"):
        tb.sweep(study, study.parent / "out", on="slurm")
    for name in ("sbatch", "srun"):
        (study.parent / name).write_text("#!/bin/sh\necho invalid partition >&2\nexit 1")
        (study.parent / name).chmod(0o755)
    study.write_text(f'{STUDY}[slurm]\npartition = "short"\ntime = 30')
    with pytest.raises(tb.InputError, match=r"Slurm refused.*invalid partition"):
        tb.sweep(study, study.parent / "out", on="slurm", workers=1)
    (script,) = (study.parent / "out").rglob("*.sh")
    for flag in ("partition=short", "time=30", "array=0-1%1", "signal=USR2@90"):
        assert f"#SBATCH --{flag}\n" in script.read_text()
