"""One run of a sweep, as a function of plain data that any launcher can call again."""

import faulthandler
import os
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

from tailbound.errors import InputError, SimulatorError
from tailbound.guard import ended_by
from tailbound.hardware.precision import single_precision
from tailbound.runs.cache import use_disk_cache
from tailbound.runs.envs import inspect_envs
from tailbound.runs.job import resolve
from tailbound.runs.training import train_job
from tailbound.sweeps.cell import Cell
from tailbound.sweeps.results import MANIFEST

Outcome = tuple[int, str | None]
"""The index of an order, and its error if it failed."""

RUN_ENVIRONMENT = {
    # Sums are split by the number of threads, so a fixed number gives one result on any launcher.
    **dict.fromkeys(["PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    "JAX_NUM_CPU_DEVICES": "1",  # the cores are for other runs
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # runs may share a GPU
    "PYTHONLEGACYWINDOWSSTDIO": "1",  # or printing fails there once a console is swapped for a log
}
"""Libraries read these when they load, so a run's process must start with them."""


class Place(NamedTuple):
    """Absolute paths, which every machine must share."""

    out: Path
    base: Path
    imports: tuple[str, ...]

    def enter(self) -> None:
        if not self.base.is_dir():
            raise _unshared(self.base)
        os.chdir(self.base)
        sys.path.extend(path for path in (*self.imports, str(self.base)) if path not in sys.path)


class Order(NamedTuple):
    cell: Cell
    place: Place

    @property
    def cores(self) -> int:
        return self.cell.group.conduct.get("workers", 1)


@single_precision()
def execute(order: Order) -> str | None:
    """Begin or continue the run, in a process that does nothing else. Gives its error, if any."""
    try:
        if not (order.place.out / MANIFEST).exists():
            raise _unshared(order.place.out)
        folder = order.place.out / order.cell.folder
        _print_to(folder.with_name(f"{folder.name}.log"))
        order.place.enter()
        use_disk_cache()
        # The sweep has asked about used folders, and this may be a retry.
        conduct = {**order.cell.group.conduct, "resume": True, "workers": order.cores}
        spec = order.cell.group.spec(seed=order.cell.seed, out=folder, **conduct)
        # A retry may start while its lost forerunner is still saving.
        train_job(resolve(spec, inspect_envs(spec)), wait=True)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return in_a_line(error)
    return None


def in_a_line(error: BaseException) -> str:
    kind = "" if isinstance(error, InputError | SimulatorError) else f"{type(error).__name__}: "
    text = ended_by(repr(error)) if isinstance(error, SystemExit) else f"{kind}{error}"
    return " ".join(text.split())[:500]


def _print_to(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    faulthandler.enable(2)  # so that a simulator's crash leaves a trace


def _unshared(path: Path) -> InputError:
    return InputError(
        f"The machine that got this run cannot see {path}. Put the sweep's file and its folder on "
        "storage that every machine has, at the same path."
    )
