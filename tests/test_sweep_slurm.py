"""Slurm's states and signals, played by scripts that stand in for its commands."""

import pickle
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import submitit

from tailbound.sweeps import on_slurm, slurm_job, slurm_states
from tailbound.sweeps.orders import Order, Place
from tailbound.sweeps.study import read

COMMANDS = {
    "srun": "",
    "sbatch": 'cp "$1" script; echo >> jobs; echo "Submitted batch job $(wc -l < jobs)"',
    "scancel": 'echo "$1" >> cancelled',
    # Each call takes the next line of the story. The job leaves a result or a mark if it says so.
    "sacct": """
job=$(wc -l < jobs); state=$(head -n 1 story)
if [ "$(wc -l < story)" -gt 1 ]; then tail -n +2 story > rest; mv rest story; fi
case $state in
  COMPLETED) cp result slurm-logs/${job}_0_result.pkl ;;
  *stopped) touch slurm-logs/${job}_0_result.stopped ;;
esac
printf 'JobID|State|NodeList\\n%s|%s|node\\n' "$job" "${state% stopped}"
""",
}


@pytest.fixture
def played(tmp_path, monkeypatch):
    """Gives the run's error, and the number of jobs that it took."""
    for name, body in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "result").write_bytes(pickle.dumps(("success", None)))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.chdir(tmp_path)
    # Time moves only in sleeps, each so long that every look asks sacct and an end must show twice.
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda _: setattr(clock, "now", clock.now + 100)
    monkeypatch.setattr(slurm_states, "time", clock)

    def play(*story):
        Path("story").write_text("".join(f"{state}\n" for state in story))
        order = Order(read({"envs": ["tws"]}).cells[0], Place(tmp_path, tmp_path, ()))
        ((_, error),) = on_slurm.launch([order], None, {})
        return error, len(Path("jobs").read_text())

    return play


@pytest.mark.parametrize(
    "state", ["SUSPENDED", "STOPPED", "CONFIGURING", "RESIZING", "REQUEUE_HOLD", "NEW_ONE", ""]
)
def test_a_job_that_has_only_paused_is_waited_for(played, state):
    assert played(state, state, state, "RUNNING", "COMPLETED") == (None, 1)
    assert "#SBATCH --requeue\n" in Path("script").read_text()


@pytest.mark.parametrize("state", ["PREEMPTED", "NODE_FAIL", "TIMEOUT", "FAILED stopped"])
def test_a_lost_job_is_submitted_again_unless_slurm_requeues_it(played, state):
    assert played(state, "PENDING", "RUNNING", state, state, "RUNNING", "COMPLETED") == (None, 2)
    assert Path("cancelled").read_text() == "1\n"


@pytest.mark.parametrize(
    ("state", "words", "jobs"),
    [
        ("CANCELLED by 1000 stopped", "stopped, and ended as CANCELLED; the same command", 1),
        ("FAILED", "ended as FAILED with no result", 1),
        ("OUT_OF_MEMORY", "ended as OUT_OF_MEMORY", 1),
        ("NODE_FAIL", "ended as NODE_FAIL", 11),
    ],
)
def test_a_job_that_is_over_fails_its_run(played, state, words, jobs):
    error, count = played("SUSPENDED", state)
    assert (words in error, count) == (True, jobs)


@pytest.mark.parametrize(
    ("signals", "requeued"),
    [("TERM TERM", False), ("USR2 TERM", True), ("TERM USR2", True), ("USR2 USR2", True)],
)
def test_a_job_saves_before_it_requeues_and_no_second_signal_disturbs_that(
    signals, requeued, tmp_path, monkeypatch
):
    first, second = (signal.Signals[f"SIG{name}"] for name in signals.split())
    events, paths = [], SimpleNamespace(result_pickle=tmp_path / "result.pkl")

    def execute(_):
        try:
            signal.raise_signal(first)
        except KeyboardInterrupt:
            signal.raise_signal(second)
            events.append("saved")
            raise

    def requeue(*_):
        events.append("requeued")
        sys.exit(-1)

    monkeypatch.setattr(slurm_job, "execute", execute)
    monkeypatch.setattr(slurm_job, "SECONDS_FOR_A_WARNING", 0)
    job = type("Job", (), {"USR_SIG": "USR2", "paths": paths})
    monkeypatch.setattr(submitit, "JobEnvironment", job)
    before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)}
    signal.signal(signal.SIGUSR2, requeue)
    try:
        with pytest.raises(SystemExit):
            slurm_job.Requeued()(None)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert events == ["saved", "requeued"][: 1 + requeued]
    assert slurm_job.stop_mark(paths).exists() != requeued
