"""Times a training script from outside, in the same way whoever wrote it.

The script prints `steps 0` when its imports are done, `steps N` after each batch or round, and
perhaps `return TEXT` at the end. Speed is measured from the first batch to the last.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil


class Entrant(NamedTuple):
    script: str
    arguments: tuple[str, ...] = ()
    """The seed comes before them."""
    cores: int | None = None
    """By default all that we have."""


class Mark(NamedTuple):
    steps: int
    seconds: float
    busy: float


class Timing(NamedTuple):
    speed: float
    compiling: float
    """What the first batch took beyond the others, with nothing cached. It includes setting up."""
    cores: float
    megabytes: float
    """The peak of resident memory, summed over the process and its workers."""
    score: str


def time_one(entrant: Entrant, seed: int) -> Timing:
    script, marks, score, memory = Path(__file__).with_name(entrant.script), [], "", [0]
    cores = sorted(os.sched_getaffinity(0))[: entrant.cores]
    with tempfile.TemporaryDirectory() as scratch:
        process = psutil.Popen(
            [interpreter(script), "-u", script, str(seed), *entrant.arguments],
            cwd=scratch,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        threading.Thread(target=_watch, args=(process, memory), daemon=True).start()
        for line in process.stdout:
            match line.split(maxsplit=1):
                case ["steps", count]:
                    busy = sum(sum(p.cpu_times()[:2]) for p in _family(process))
                    marks.append(Mark(int(count), time.perf_counter(), busy))
                case ["return", text]:
                    score = text.strip()
        if process.wait():
            sys.exit(f"{script.name} failed.")
    ready, first, *_, last = marks
    seconds = last.seconds - first.seconds
    speed = (last.steps - first.steps) / seconds
    compiling = max(first.seconds - ready.seconds - first.steps / speed, 0)
    return Timing(speed, compiling, (last.busy - first.busy) / seconds, max(memory) / 2**20, score)


@cache
def interpreter(script: Path) -> str:
    """That of the script's own environment, if it declares one (PEP 723)."""
    if not script.read_text("utf-8").startswith("# /// script"):
        return sys.executable
    subprocess.run(["uv", "sync", "--quiet", "--script", script], check=True)
    return subprocess.check_output(["uv", "python", "find", "--script", script], text=True).strip()


def _family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def _watch(process: psutil.Popen, memory: list[int]) -> None:
    while process.returncode is None:
        with suppress(psutil.NoSuchProcess):
            memory.append(sum(p.memory_info().rss for p in _family(process)))
        time.sleep(1)  # seldom, as it takes a core from an entrant that uses both
