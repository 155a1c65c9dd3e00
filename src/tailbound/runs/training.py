"""A job carried out in its folder: begun, continued, or found finished."""

import shlex
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tailbound.runs import loop
from tailbound.runs.config import unseen_part
from tailbound.runs.files import damaged
from tailbound.runs.folder import Folder, claim
from tailbound.runs.interrupts import unwinding_on_signals
from tailbound.runs.job import Job, as_begun
from tailbound.runs.progress import Progress, announce
from tailbound.runs.saved import CONFIG, Run, load_config


def train_job(job: Job, wait: bool = False) -> Run:
    """With `wait`, another process in the folder is waited for, and not an error.

    The folder is held by its absolute path, since a callback may change the working one.
    """
    spec, config = job.spec, job.config()
    out = None if spec.out is None else Path(spec.out)
    with (
        unwinding_on_signals(),
        claim(out and out.absolute(), config, spec.resume, wait) as folder,
        ExitStack() as stack,
    ):
        if isinstance(folder, Folder):
            if spec.tensorboard:
                stack.enter_context(folder.with_tensorboard())
            if finished := folder.finished():
                announce(f"{out} holds this run, finished.", spec.quiet)
                return replace(finished, path=out)
            try:
                job = as_begun(job, load_config(folder.path))
            except (KeyError, TypeError, AttributeError) as error:
                raise damaged(folder.path / CONFIG, error) from None
        progress = Progress(job)
        progress.introduce(out)
        try:
            return replace(loop.run(job, folder, progress), path=out)
        except KeyboardInterrupt as interrupt:
            if out is not None:
                flags = f"--out {shlex.quote(str(out))}" + " --resume" * bool(unseen_part(config))
                interrupt.add_note(f"the same command continues this run, given {flags}")
            raise
