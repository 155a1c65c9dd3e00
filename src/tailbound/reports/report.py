"""From the runs that a user names to the files of a report."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from tailbound.errors import InputError
from tailbound.judge.verdict import Verdict
from tailbound.reports.page import MARK, Page
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs.board import TensorBoardLog, require_tensorboard
from tailbound.runs.controllers import is_ours, name_of_agent
from tailbound.runs.evaluation import evaluation_for
from tailbound.runs.files import write_atomically
from tailbound.runs.progress import announce
from tailbound.runs.saved import CONFIG, Run, load_metrics
from tailbound.runs.spec import Constraints
from tailbound.sweeps.results import MANIFEST, Result, load_manifest
from tailbound.sweeps.sweep import Sweep

Format = Literal["png", "pdf"]


@dataclass(frozen=True)
class Targets:
    page: Path
    figures: Path | None
    format: Format
    tensorboard: Path | None

    def __post_init__(self) -> None:
        if self.format not in ("png", "pdf"):
            raise InputError(f"Figures are saved as png or pdf, not {self.format!r}.")
        if self.tensorboard:
            require_tensorboard()
        for folder in (self.figures, self.tensorboard):
            if folder and folder.is_file():
                raise InputError(f"{folder} is a file. Name a folder.")
        _require_replaceable(self.page)


def write(
    runs: Any,
    targets: Targets,
    env: Any,
    env_kwargs: Mapping[str, Any] | None,
    constraint: Constraints = None,
    baseline: Any = None,
) -> None:
    """Among `runs` may be controllers: one to report on, and one more as its baseline."""
    # Here, so that no other command waits for matplotlib.
    from tailbound.reports import look, run_page, study_page, verdict_page

    given = list(runs) if isinstance(runs, list | tuple) else [runs]
    controllers = [each for each in given if not _is_folder(each)]
    controllers += [] if baseline is None else [baseline]
    paths = _paths(folders) if (folders := [*filter(_is_folder, given)]) or not given else []
    results = list({r.path.resolve(): r for path in paths for r in _results(path)}.values())
    if len(results) > 1 and (env is not None or env_kwargs is not None):
        raise InputError("An environment is for replaying one run. Name one run, or leave it out.")
    if controllers and len(results) + len(controllers) > 2:
        raise InputError("A controller is compared with one run or one other. Name two at most.")
    if results and constraint is not None:
        raise InputError("A run is reported under its own constraints. For others, use evaluate.")
    with look.styled():
        if not results:
            verdict, task = _judged(controllers, env, env_kwargs, constraint)
            page = verdict_page.of_verdict(task, name_of_agent(controllers[0]), verdict)
        elif len(results) == 1:
            page = run_page.page(results[0], env, env_kwargs, *controllers)
        else:
            title = paths[0].resolve().name if len(paths) == 1 else "Runs compared"
            page = study_page.page(title, results)
        files = {targets.page: _html(page, look.as_svg).encode(errors="replace")}
        for name, figure in _named_figures(page) if targets.figures else ():
            path = Path(targets.figures or "", f"{name}.{targets.format}")
            _require_replaceable(path)
            files[path] = look.as_file(figure, targets.format)
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        if targets.tensorboard:
            _write_boards(results, targets.tensorboard)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(
            f"Cannot write {error.filename} ({error.strerror}). Choose another place."
        ) from None


def _is_folder(given: Any) -> bool:
    """Whatever is no controller counts as one, and gets the errors of one."""
    if isinstance(given, str | os.PathLike):
        return is_ours(given) or Path(given).is_dir()
    return not (callable(given) or hasattr(given, "episode") or hasattr(given, "predict"))


def _judged(
    controllers: Sequence[Any], env: Any, kwargs: Mapping[str, Any] | None, constraint: Constraints
) -> tuple[Verdict, str]:
    say, (policy, baseline, *_) = partial(announce, quiet=False), [*controllers, None]
    task = evaluation_for(policy, env, kwargs, None, None, constraint, None, None, say)
    return task.verdict(baseline, Seeds(0, Purpose.EVALUATION), None, say), task.env_info.name


def _paths(runs: Sequence[Any]) -> list[Path]:
    paths = []
    for run in runs:
        path = run.path if isinstance(run, Run | Sweep) else run
        if path is None:
            raise InputError(
                "A report is made from a run's folder. Train with out=..., or load it."
            )
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"{run!r} is not a run or a sweep. Give one, or its folder.")
        paths.append(Path(path))
    if not paths:
        raise InputError("Name a run or a sweep, as in: tailbound report runs/gamble")
    return paths


def _results(path: Path) -> list[Result]:
    """`path` is a sweep, a run, or a folder of those."""
    if (path / MANIFEST).is_file():
        return [result.as_it_stands(result.error) for result in load_manifest(path)]
    marks = (
        [] if (path / CONFIG).exists() else [*path.glob(f"*/{CONFIG}"), *path.glob(f"*/{MANIFEST}")]
    )
    inside = [result for mark in sorted(marks) for result in _results(mark.parent)]
    return inside or [Result.alone(path).as_it_stands()]


def _html(page: Page, svg: Any) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tailbound", "reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    template = templates.get_template("page.html")
    return template.render(page=page, svg=svg, mark=MARK, version=version("tailbound"))


def _named_figures(page: Page) -> Iterator[tuple[str, Any]]:
    taken = set()
    for section in page.sections:
        for chart in section.charts:
            words = re.findall(r"\w+(?:\.\d+)?", f"{section.subject} {chart.title}".lower())
            stem = "-".join(words).encode()[-150:].decode(errors="ignore")
            names = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(taken) + 2))
            taken.add(name := next(name for name in names if name not in taken))
            yield name, chart.figure


def _require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if path.exists() and MARK.encode() not in path.read_bytes():
        raise InputError(
            f"{path} exists, and no report wrote it. Choose another name, or delete it."
        )


def _write_boards(results: Sequence[Result], folder: Path) -> None:
    paths = [result.path.resolve() for result in results]
    common = os.path.commonpath([path.parent for path in paths])
    for path in paths:
        if rows := load_metrics(path):
            TensorBoardLog(folder / path.relative_to(common), rows).close()
