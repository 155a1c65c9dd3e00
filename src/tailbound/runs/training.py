"""A job carried out in its folder: begun, continued, or found finished."""

import shlex
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tailbound.runs import loop
from tailbound.runs.config import unseen_part
from tailbound.runs.folder import Folder, claim
from tailbound.runs.interrupts import unwinding_on_signals
from tailbound.runs.job import Job
from tailbound.runs.progress import Progress, announce
from tailbound.runs.saved import Run


def train_job(
    job: Job,
    out: Path | None,
    *,
    resume: bool,
    workers: int | None,
    callback: loop.Callback | None,
    tensorboard: bool,
    quiet: bool,
    wait: bool = False,
) -> Run:
    """With `wait`, another process in the folder is waited for, and not an error.

    The folder is held by its absolute path, since a callback may change the working one.
    """
    with (
        unwinding_on_signals(),
        claim(out and out.absolute(), job.config(), resume, wait) as folder,
        ExitStack() as stack,
    ):
        if tensorboard and isinstance(folder, Folder):
            stack.enter_context(folder.on_board())
        if finished := folder.finished():
            announce(f"{out} holds this run, finished.", quiet)
            return replace(finished, path=out)
        job = folder.job(job)
        progress = Progress(job, quiet)
        progress.introduce(out)
        try:
            return replace(loop.run(job, folder, progress, callback, workers), path=out)
        except KeyboardInterrupt as interrupt:
            if out is not None:
                flags = f"--out {shlex.quote(str(out))}" + " --resume" * bool(
                    unseen_part(job.config())
                )
                interrupt.add_note(f"the same command continues this run, given {flags}")
            raise
