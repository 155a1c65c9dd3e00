"""The folder of a run in progress: who may use it, its metrics and its checkpoint."""

import csv
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tailbound.errors import InputError
from tailbound.policy.description import describe
from tailbound.policy.policy import Policy
from tailbound.runs import compat
from tailbound.runs.board import TensorBoardLog
from tailbound.runs.config import differences, unseen_part
from tailbound.runs.files import (
    FORMAT,
    damaged,
    fill_tree,
    read_tree,
    save_tree,
    write_atomically,
    write_json,
)
from tailbound.runs.locks import is_lock, locked
from tailbound.runs.saved import (
    CONFIG,
    METRICS,
    VERDICT,
    Run,
    load_config,
    load_metrics,
    load_run,
    policy_from,
    save_run,
)

CHECKPOINT, BOARD = "checkpoint.safetensors", "tensorboard"
PACKAGES = ("tailbound", "jax", "jaxlib", "equinox", "optax", "numpy", "scipy", "gymnasium")
ELSEWHERE = "Choose another folder with --out, or delete this one."


class Folder:
    def __init__(self, path: Path, require_held: Callable[[], None] = lambda: None) -> None:
        self.path, self._require_held = path, require_held
        self._board: TensorBoardLog | None = None
        self._saver = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    @contextmanager
    def with_tensorboard(self) -> Iterator[None]:
        """Inside `with`, the metrics also go to TensorBoard."""
        self._board = TensorBoardLog(self.path / BOARD, load_metrics(self.path))
        try:
            yield
        finally:
            self._board.close()

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / CHECKPOINT).exists()

    def rows(self) -> list[dict[str, float]]:
        return load_metrics(self.path)

    def finished(self) -> Run | None:
        return load_run(self.path) if (self.path / VERDICT).exists() else None

    def restore(self, fresh: Any) -> Any:
        """The checkpoint if there is one. Rows of metrics written after it are dropped."""
        path, metrics = self.path / CHECKPOINT, self.path / METRICS
        training = fresh
        if path.exists():
            arrays, header = read_tree(path)
            training = fill_tree(path, fresh, compat.checkpoint(arrays, header["format"]))
        if metrics.exists():
            lines = metrics.read_bytes().splitlines(keepends=True)
            write_atomically(
                metrics, b"".join(lines[: training.rounds + 1 if training.rounds else 0])
            )
        if self._board:
            self._board.close()
            self._board = TensorBoardLog(self.path / BOARD, load_metrics(self.path))
        return training

    def log(self, row: Mapping[str, float]) -> None:
        """Append the row, under the columns that the run began with."""
        self._require_held()
        with (self.path / METRICS).open("a+", encoding="utf-8", newline="") as file:
            file.seek(0)
            header = next(csv.reader([file.readline()]))
            writer = csv.DictWriter(file, header or list(row), extrasaction="ignore")
            if not header:
                writer.writeheader()
            writer.writerow({k: v if isinstance(v, int) else f"{v:.6g}" for k, v in row.items()})
        if self._board:
            self._board.add(row)

    def checkpoint(self, training: Any, wait: bool = True) -> None:
        """Without `wait`, training goes on while it is written: a replay takes seconds."""
        earlier, self._saving = self._saving, None
        if earlier:
            earlier.result()
        self._require_held()
        header = {"policy": describe(training.snapshots.average)}
        save = partial(save_tree, self.path / CHECKPOINT, training, header)
        self._saving = save() if wait else self._saver.submit(save)

    def latest_policy(self) -> Policy | None:
        """The late policies' average, if the run has a checkpoint and no verdict."""
        if (self.path / VERDICT).exists() or not (self.path / CHECKPOINT).exists():
            return None
        arrays, header = read_tree(self.path / CHECKPOINT)
        if "policy" not in header:
            raise InputError(f"To start from {self.path}, first continue it for a moment.")
        latest = {name.removeprefix("snapshots.average."): a for name, a in arrays.items()}
        return policy_from(self.path / CHECKPOINT, latest, header)

    def finish(self, run: Run) -> Run:
        self._require_held()
        save_run(self.path, run)
        return replace(run, config=load_config(self.path), path=self.path)


class NoFolder:
    """The folder of a run that writes nothing."""

    has_checkpoint = False

    def rows(self) -> list[dict[str, float]]:
        return []

    def restore(self, fresh: Any) -> Any:
        return fresh

    def log(self, row: Mapping[str, float]) -> None:
        pass

    def checkpoint(self, training: Any, wait: bool = True) -> None:
        pass

    def finish(self, run: Run) -> Run:
        return run


@contextmanager
def claim(
    path: Path | None, config: dict[str, Any], resume: bool, wait: bool = False
) -> Iterator[Folder | NoFolder]:
    """Hold a folder that is new, empty, or this very run's. Any other is refused untouched."""
    if path is None:
        yield NoFolder()
        return
    _require_usable(path, config, resume)
    with locked(path, "training", wait) as require_held:
        _require_usable(path, config, resume)  # another run may have come and gone meanwhile
        if not (path / CONFIG).exists():
            versions = {package: version(package) for package in PACKAGES}
            write_json(path / CONFIG, {"format": FORMAT, **config, "versions": versions})
        yield Folder(path, require_held)


def holds_anything(path: Path, first_file: str) -> bool:
    """It ignores what a process leaves if it is killed before it has written its first file."""
    if path.is_file():
        raise InputError(f"{path} is a file. Give --out a folder.")
    names = (file.name for file in path.iterdir()) if path.exists() else ()
    return any(name != f".{first_file}.partial" and not is_lock(name) for name in names)


def _require_usable(path: Path, config: dict[str, Any], resume: bool) -> None:
    if not (path / CONFIG).exists():
        if holds_anything(path, CONFIG):
            raise InputError(f"{path} already holds other files. Give --out a new or empty folder.")
        return
    try:
        found = differences(load_config(path), config)
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(path / CONFIG, error) from None
    if found and found[0].startswith("its code_digest"):
        raise InputError(f"{path} holds a run of {config['algo']} with other code. {ELSEWHERE}")
    if found:
        shown = "; ".join(found[:3])
        raise InputError(f"{path} holds a different run: {shown}. {ELSEWHERE}")
    if (part := unseen_part(config)) and not resume:
        raise InputError(
            f"{path} holds a run {part}, which may have changed since. "
            f"If it has not, add --resume (resume=True). {ELSEWHERE}"
        )
