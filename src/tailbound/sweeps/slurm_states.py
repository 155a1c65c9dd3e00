"""Which Slurm jobs are over.

submitit takes every state that it does not list, such as SUSPENDED, for an end, and then stops
asking. It takes PREEMPTED for none, though a cluster that does not requeue leaves a job so.
"""

import re
import time
from collections.abc import Collection, Iterator
from typing import Any

LOST = ("BOOT_FAIL", "NODE_FAIL", "PREEMPTED", "TIMEOUT")
"""The ends that are no fault of the run, nor the wish of its user."""
ENDS = (*LOST, "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY")
LOCAL_ENDS = ("FINISHED", "INTERRUPTED")
SECONDS_BETWEEN_LOOKS, MOST_SECONDS_BETWEEN_QUESTIONS = 2, 60
SECONDS_TO_SETTLE = 15
"""Slurm gets this long to requeue a job that seemed over, and a result to cross a shared disk."""


def as_they_end(jobs: Collection[Any]) -> Iterator[tuple[Any, str | None]]:
    """Each with its last state, or None if it left a result. The caller keeps `jobs` up to date."""
    began = due = time.monotonic()
    over_since: dict[Any, float] = {}
    while jobs:
        yield from [(job, None) for job in jobs if job.paths.result_pickle.exists()]
        if jobs and (now := time.monotonic()) >= due:
            due = now + min((now - began) / 4, MOST_SECONDS_BETWEEN_QUESTIONS)
            over = {job: s for job, s in _states(jobs).items() if s in (*ENDS, *LOCAL_ENDS)}
            over_since = {job: over_since.get(job, now) for job in over}
            yield from [
                (job, state)
                for job, state in over.items()
                if now - over_since[job] >= SECONDS_TO_SETTLE
                and not job.paths.result_pickle.exists()
            ]
        if jobs:
            time.sleep(SECONDS_BETWEEN_LOOKS)


def _states(jobs: Collection[Any]) -> dict[Any, str]:
    from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

    if not any(isinstance(job, SlurmJob) for job in jobs):
        return {job: job.state for job in jobs}
    watcher = SlurmInfoWatcher()  # a new one has no job down as finished
    for job in jobs:
        watcher.register_job(job.job_id)
    watcher.update()
    # sacct writes "CANCELLED by 1000", and ends with + what it has cut short.
    return {job: re.split("[ +]", watcher.get_state(job.job_id, "cache"))[0] for job in jobs}
