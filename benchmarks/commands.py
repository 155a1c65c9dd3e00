"""Running the real command, and measuring it from outside."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple


class Done(NamedTuple):
    result: dict[str, Any]
    seconds: float
    cores: float
    """Processor time, that of workers included, over the time that passed."""
    megabytes: float
    """The peak of resident memory."""


def start(arguments: list[str], cache: Path, **options: Any) -> subprocess.Popen:
    """`cache` holds compiled programs: give a new folder for a cold start."""
    return subprocess.Popen(
        [sys.executable, "-m", "tailbound.cli", *arguments, "--json"],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)},
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        **options,
    )


def timed(arguments: list[str], cache: Path) -> Done:
    began, process = time.perf_counter(), start(arguments, cache)
    printed, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - began
    cores = (usage.ru_utime + usage.ru_stime) / seconds
    return Done(json.loads(printed), seconds, cores, usage.ru_maxrss / 1024)
