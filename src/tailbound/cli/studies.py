"""The commands on many runs. Each dataclass is its command's flags, and its docstrings the help."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from tailbound import api
from tailbound.cli.flags import Constraints, Controller, Count, Json, Python, json_object
from tailbound.cli.outcome import Outcome


@dataclass(frozen=True, kw_only=True)
class SweepCommand:
    """Train many runs: tasks × methods × constraints × seeds. It exits with 1 if any failed."""

    study: Annotated[Positional[Path], arg(metavar="FILE.toml")]
    """With envs, algos, constraints, seeds, and any other argument of train."""
    out: Path | None = None
    """The sweep's folder, where the same command does what is left. By default runs/FILE."""
    on: Literal["local", "ray", "slurm"] = "local"
    """Where the runs take place."""
    workers: Count = None
    """Runs at a time. By default one for each core, or as many as a cluster gives."""
    address: Annotated[str | None, arg(metavar="HOST:PORT")] = None
    """The address of a Ray cluster. Without one, Ray gets a private instance on this machine."""
    resume: bool = False
    """Vouch that your own environments are unchanged since they were used in this folder."""
    dry_run: bool = False
    """Check the file and list its runs, but train and write nothing."""
    format: Literal["text", "markdown", "latex"] = "text"
    """The format of the table that is printed."""
    quiet: bool = False
    """Print no progress."""
    json: bool = False
    """Print every run's row as one JSON object."""

    def run(self) -> Outcome:
        sweep = api.sweep(
            self.study,
            self.out or Path("runs", self.study.stem),
            on=self.on,
            workers=self.workers,
            address=self.address,
            resume=self.resume,
            dry_run=self.dry_run,
            quiet=self.quiet,
        )
        if self.dry_run:
            return Outcome(sweep.listing(), sweep.to_json())
        if sweep.failed:
            print(sweep.failures(), file=sys.stderr)
        if not self.quiet:
            page = f"tailbound report {shlex.quote(str(sweep.path))}"
            print(f"saved {sweep.path / 'results.csv'}; for a page: {page}\n", file=sys.stderr)
        return Outcome(sweep.table(self.format), sweep.to_json(), int(bool(sweep.failed)))


@dataclass(frozen=True, kw_only=True)
class ReportCommand:
    """Write one self-contained HTML page on a run, on several, or on a sweep."""

    runs: Annotated[Positional[tuple[Path, ...]], arg(metavar="RUN")]
    """Folders of runs or of sweeps; or a policy to judge now, as an .onnx file or file.py:name."""
    out: Path = Path("report.html")
    """The page to write."""
    figures: Annotated[Path | None, arg(metavar="DIR")] = None
    """Also save each figure in this folder."""
    format: Literal["png", "pdf"] = "png"
    """The format of the saved figures."""
    tensorboard: Annotated[Path | None, arg(metavar="DIR")] = None
    """Also write the curves in this folder, for TensorBoard."""
    env: Annotated[str | None, arg(metavar="ENV")] = None
    """Where to replay a single run's episodes. By default its own, unless that was yours."""
    env_kwargs: Json = None
    """Beside the run's. With {"render_mode": "rgb_array"}, episodes are shown as frames."""
    env_python: Python = None
    """Run the environment in this other Python, which looks up its name."""
    baseline: Controller = None
    """Judge this on a single run's seeds, and compare."""
    constraint: Constraints = ()
    """For a policy that is no run."""
    json: bool = False
    """Print the page's path as one JSON object."""

    def run(self) -> Outcome:
        path = api.report(
            self.runs,
            self.out,
            figures=self.figures,
            format=self.format,
            tensorboard=self.tensorboard,
            env=self.env,
            env_kwargs=json_object(self.env_kwargs),
            env_python=self.env_python,
            baseline=self.baseline,
            constraint=self.constraint or None,
        )
        return Outcome(f"wrote {path}", {"out": str(path)})
