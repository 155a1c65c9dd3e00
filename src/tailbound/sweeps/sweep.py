"""A sweep from start to table: what is left to do, where it is done, and what came of it."""

import os
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from tailbound.errors import InputError, did_you_mean, require_extra
from tailbound.runs.interrupts import unwinding_on_signals
from tailbound.runs.locks import locked
from tailbound.runs.saved import load_config
from tailbound.sweeps import on_local, on_ray, on_slurm, tables
from tailbound.sweeps.orders import Order, Outcome, Place
from tailbound.sweeps.outputs import Outputs
from tailbound.sweeps.results import Result, folder_of
from tailbound.sweeps.study import Study
from tailbound.sweeps.summary import rows_of
from tailbound.sweeps.vetting import vet
from tailbound.text import Say, figure

On = Literal["local", "ray", "slurm"]
Launch = Callable[[Sequence[Order]], Generator[Outcome]]

MOST_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class Sweep:
    """`str()` gives the grouped table, and then the failures."""

    results: tuple[Result, ...] = field(repr=False)
    """One for each run. `tb.load(result.path)` opens it."""
    path: Path

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    def table(self, format: tables.Format = "text") -> str:
        if format not in tables.FORMATS:
            raise InputError(f"format must be one of {', '.join(tables.FORMATS)}, not {format!r}.")
        return tables.table(rows_of(self.results), format)

    def listing(self) -> str:
        """A line for each run."""
        return "\n".join(f"{r.status:<15}{folder_of(r, self.path)}" for r in self.results)

    def failures(self) -> str:
        failed = self.failed
        lines = [f"FAILED  {r.path}.log\n     {r.error}" for r in failed[:MOST_FAILURES_SHOWN]]
        if (more := len(failed) - MOST_FAILURES_SHOWN) > 0:
            lines.append(f"and {more:,} more; {self.path / 'results.csv'} has every error")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        runs = [tables.record_of(result, self.path) for result in self.results]
        return {"out": str(self.path), "failed": len(self.failed), "runs": runs}

    def __str__(self) -> str:
        return f"{self.table()}\n\n{self.failures()}".rstrip()


def launcher(study: Study, on: str, workers: int | None, address: str | None) -> Launch:
    if address is not None and on != "ray":
        raise InputError("An address is that of a Ray cluster. Add --on ray, or leave it out.")
    match on:
        case "local":
            return partial(on_local.launch, workers=workers)
        case "ray":
            require_extra("ray", "ray")
            options = study.launchers["ray"]
            return partial(on_ray.launch, workers=workers, address=address, options=options)
        case "slurm":
            require_extra("submitit", "slurm")
            on_slurm.require_slurm(study.launchers["slurm"])
            return partial(on_slurm.launch, workers=workers, options=study.launchers["slurm"])
    near = did_you_mean(str(on), ["local", "ray", "slurm"])
    raise InputError(f"A sweep runs on local, ray or slurm, not {on!r}.{near}")


def run(study: Study, out: Path, launch: Launch | None, resume: bool, say: Say) -> Sweep:
    """With no `launch`, everything is checked and nothing is written."""
    results = [Result.of(cell, out) for cell in study.cells]
    last = Outputs(out, results, say)
    errors = {} if launch else last.errors  # otherwise those runs are about to start again
    results = [result.as_it_stands(errors.get(result.path)) for result in results]
    for cell, result in zip(study.cells, results, strict=True):
        if not (resume or cell.group.conduct.get("resume")):
            _require_unchanged(result)
    left = [index for index, result in enumerate(results) if not result.finished]
    place = Place(out.absolute(), study.base, tuple(map(os.path.abspath, sys.path)))
    orders = [Order(study.cells[index], place) for index in left]
    vet(list({id(order.cell.group): order.cell.group for order in orders}.values()), place, say)
    say(f"{len(results):,} runs, of which {len(left):,} are left to do")
    if launch is None:
        return Sweep(tuple(results), out)
    with (
        unwinding_on_signals(),
        locked(out, "sweeping"),
        # The folder is looked at again, since another sweep may have come and gone meanwhile.
        _kept_current(Outputs(out, results, say), results) as save,
    ):
        if orders:
            with closing(launch(orders)) as outcomes:
                for count, (index, error) in enumerate(outcomes, 1):
                    result = results[left[index]].as_it_stands(error or "it left no verdict")
                    results[left[index]] = result
                    say(f"[{count:,}/{len(orders):,}] {_in_brief(result, out)}")
                    save()
    return Sweep(tuple(results), out)


def _require_unchanged(result: Result) -> None:
    if _is_own(result.path):
        raise InputError(
            f"{result.path} holds a run on {result.env}, which may have changed since. If it has "
            "not, add --resume (resume=True). If it has, delete its runs or choose another --out."
        )


def _is_own(path: Path) -> bool:
    try:
        return bool(load_config(path).get("own_env"))
    except InputError:
        return False  # it has not begun; or else it will fail with this error, and stop no other


@contextmanager
def _kept_current(outputs: Outputs, results: list[Result]) -> Iterator[Callable[[], None]]:
    """The tables are written at the start, at any end, and between them for 5% of the time."""
    due = 0.0

    def save(force: bool = False) -> None:
        nonlocal due
        if (began := time.monotonic()) < due and not force:
            return
        outputs.save(results)
        due = began + 20 * (time.monotonic() - began)

    save()
    try:
        yield save
    except KeyboardInterrupt as interrupt:
        flag = ", given --resume" * any(_is_own(result.path) for result in results)
        interrupt.add_note(f"the same command does what is left{flag}")
        raise
    finally:
        save(force=True)


def _in_brief(result: Result, out: Path) -> str:
    outcome = result.error if result.mean_return is None else f"return {figure(result.mean_return)}"
    return f"{result.status}  {folder_of(result, out)}  {outcome}"
