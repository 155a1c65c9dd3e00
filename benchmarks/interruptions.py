"""Stop runs at random moments, by `kill -9` and by Ctrl-C, and see what is lost. Linux only.

python benchmarks/interruptions.py [kill] [ctrl-c]
"""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from commands import start, timed

from tailbound.runs.files import read_tree

KILLS, INTERRUPTS = 20, 8
COMPILED = ["gamble"]
GYMNASIUM = [
    *("examples/gamble.py:Gamble", "--constraint", "mean(cost) <= 8", "--steps", "1e5"),
    *("--workers", "2", "--resume"),
]
# These runs are shorter than the usual 30 s between checkpoints, so they save as often as they may.
HASTY = "import tailbound.runs.loop as loop\nloop.SECONDS_BETWEEN_CHECKPOINTS = 0.1\nrow = len"


def outcome(folder: Path) -> list:
    arrays = read_tree(folder / "checkpoint.safetensors")[0]
    state = {name: array.tobytes() for name, array in arrays.items() if name != "seconds"}
    return [state, *((folder / n).read_bytes() for n in ("policy.safetensors", "episodes.csv"))]


def workers_left(workers: list[psutil.Process]) -> int:
    left = 0
    for worker in psutil.wait_procs(workers, timeout=3)[1]:
        with suppress(psutil.NoSuchProcess):
            left += worker.status() != psutil.STATUS_ZOMBIE
    return left


def kill(task: list[str], scratch: Path, rng: random.Random) -> str:
    (scratch / "hasty.py").write_text(HASTY)
    command = ["train", *task, "--quiet", "--callback", f"{scratch}/hasty.py:row", "--out"]
    timed([*command, f"{scratch}/warm"], scratch / "cache")
    length = timed([*command, f"{scratch}/whole"], scratch / "cache").seconds
    kills = saved = same = left = runs = 0
    while kills < KILLS:
        folder, runs = scratch / str(runs), runs + 1
        while True:
            process = start([*command, str(folder)], scratch / "cache")
            with suppress(subprocess.TimeoutExpired):
                assert process.wait(rng.uniform(0, length) if kills < KILLS else None) in (0, 3, 4)
                break
            workers = psutil.Process(process.pid).children()
            process.kill()
            process.wait()
            kills, left = kills + 1, left + workers_left(workers)
            saved += (folder / "checkpoint.safetensors").exists()
        same += outcome(folder) == outcome(scratch / "whole")
    return (
        f"{kills} kills, {saved} of them past a checkpoint; all {runs} runs reached a verdict, "
        f"{same} bit for bit as the unbroken one; {left} workers left running"
    )


def ctrl_c(task: list[str], scratch: Path, rng: random.Random, length: float) -> str:
    """Each starts cold, so that many land in a compilation."""
    waits, statuses, lost, left = [], set(), 0, 0
    for index in range(INTERRUPTS):
        folder, cache = scratch / str(index), scratch / f"cache-{index}"
        process = start(["train", *task, "--quiet", "--out", str(folder)], cache, process_group=0)
        with suppress(subprocess.TimeoutExpired):
            process.wait(length * (index + rng.random()) / INTERRUPTS)
            continue
        workers, began = psutil.Process(process.pid).children(), time.perf_counter()
        os.killpg(process.pid, signal.SIGINT)  # to the whole group, as a terminal does
        statuses.add(process.wait())
        waits.append(time.perf_counter() - began)
        left += workers_left(workers)
        if (metrics := folder / "metrics.csv").exists():
            rounds = int(read_tree(folder / "checkpoint.safetensors")[0]["rounds"])
            lost = max(lost, len(metrics.read_text().splitlines()) - 1 - rounds)
    return (
        f"{len(waits)} interrupts; the slowest exit took {max(waits):.2f} s; statuses {statuses}; "
        f"at most {lost} finished rounds unsaved; {left} workers left running"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["kill", "ctrl-c"])
    parts, rng = parser.parse_args().parts, random.Random(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # children inherit an ignored one
    for task, length in ((COMPILED, 20), (GYMNASIUM, 20), (["point-goal"], 36)):
        if "kill" in parts and task != ["point-goal"]:
            with tempfile.TemporaryDirectory() as scratch:
                print(f"{task[0]}: {kill(task, Path(scratch), rng)}", flush=True)
        if "ctrl-c" in parts:
            with tempfile.TemporaryDirectory() as scratch:
                print(f"{task[0]}: {ctrl_c(task, Path(scratch), rng, length)}", flush=True)


if __name__ == "__main__":
    main()
