"""Progress on standard error: a bar on a terminal, and a line now and then otherwise."""

import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta

import rich.progress
from rich.console import Console

from tailbound.envs.host.ranges import ranges_in_words
from tailbound.judge.sampling import learns
from tailbound.risk.constraint import Constraint
from tailbound.runs.history import AUTO
from tailbound.runs.job import Job
from tailbound.text import figure

SECONDS_BETWEEN_LINES = 15
SECONDS_WORTH_A_WARNING = 600


def announce(text: str, quiet: bool) -> None:
    if not quiet:
        print(text, file=sys.stderr, flush=True)


def in_words(env: str, constraints: Sequence[Constraint]) -> str:
    limits = "; ".join(constraint.in_words() for constraint in constraints)
    return f"{env}: {limits or 'there is no constraint'}."


def _senses_in_words(job: Job) -> str:
    history, images = job.problem.senses
    chosen = job.spec.history == AUTO and not job.envs.parent
    remembers = f"remembers about {history:,} steps" if history else "remembers no observations"
    parts = [
        *[f"{remembers} (history={history})"] * bool(history or (chosen and job.method.remembers)),
        *["takes only the actions that the mask allows"] * bool(job.problem.observations.mask),
        *(f"sees an image of {image.height} × {image.width} by convolution" for image in images),
    ]
    return f"the policy {', and '.join(parts)}." if parts else ""


class Progress:
    def __init__(self, job: Job) -> None:
        self._job, self._quiet, console = job, job.spec.quiet, Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("training"),
            rich.progress.BarColumn(20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            disable=self._quiet or not console.is_terminal,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("compiling", total=job.plan.steps)
        self._first: Mapping[str, float] | None = None
        self._next_line = 0.0

    def introduce(self, out: object) -> None:
        job, plan = self._job, self._job.plan
        self.announce(in_words(job.env_info.name, job.goals))
        if ranges := job.env_info.factory.randomise:
            self.announce(f"each episode draws its own {ranges_in_words(ranges)}.")
        if job.problem.constraints != job.goals:
            instead = " and ".join(map(str, job.problem.constraints)) or "the return alone"
            self.announce(f"{job.method.name} trains for {instead}; the verdict judges the above.")
        self.announce(
            f"{job.method.name}: {plan.steps:,} steps, then {plan.episodes:,} episodes to judge."
        )
        self.announce(f"{job.step_count}.")
        env_info = job.env_info
        if senses := _senses_in_words(job):
            self.announce(senses)
        side_by_side = job.spec.num_envs != 1 and not env_info.pure
        if side_by_side and not env_info.copies.kind.judged_side_by_side:
            use = "using" if plan.slots == 1 else "judging on"
            self.announce(f"{use} one copy, as {env_info.name} {env_info.copies.kind.value}.")
        if wrapper := learns(env_info):
            announce(f"warning: {wrapper}. With it, no limit can be met.", quiet=False)
        if not env_info.bounded:
            self.announce("no time limit was seen; if episodes can go on for ever, give a horizon.")
        if out is not None:
            self.announce(f"saving in {out}")

    def announce_duration(self, processes: int) -> None:
        """Say how long a slow environment will take, before any of that time is spent."""
        plan, env_info = self._job.plan, self._job.env_info
        judged = (plan.episodes + plan.candidates * plan.validation_episodes) * env_info.horizon
        seconds = (plan.steps + judged) * env_info.seconds_per_step / processes
        if seconds > SECONDS_WORTH_A_WARNING:
            speed = figure(processes / env_info.seconds_per_step, digits=2)
            self.announce(
                f"at {speed} steps a second, the whole run will take about "
                f"{timedelta(minutes=round(seconds / 60))}; --steps sets its length."
            )

    @contextmanager
    def training(self, steps_done: int) -> Iterator[None]:
        if steps_done:
            self.announce(f"continuing from step {steps_done:,}")
        self._bar.update(self._task, completed=steps_done)
        with self._bar:
            yield

    def announce(self, text: str) -> None:
        announce(text, self._quiet)

    def update(self, row: Mapping[str, float]) -> None:
        steps, first = self._job.plan.steps, self._first
        shown = ("return", *(constraint.quantity for constraint in self._job.goals))
        parts = [f"{row['steps'] / steps:4.0%}"]
        parts += [
            f"{name} {figure(row[name], digits=3)}" for name in shown if math.isfinite(row[name])
        ]
        if first is None:
            self._first = row  # its time is mostly compilation, so speed is measured from here
            return
        speed = (row["steps"] - first["steps"]) / (row["seconds"] - first["seconds"])
        left = timedelta(seconds=round((steps - row["steps"]) / speed))
        text = "  ".join([*parts, f"{speed:,.0f} steps/s", f"{left} left"])
        self._bar.update(self._task, completed=row["steps"], description=text)
        if self._bar.disable and (time.monotonic() > self._next_line or row["steps"] == steps):
            self.announce(f"training {text}")
            self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES
