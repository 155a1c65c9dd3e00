"""Runs as Slurm job arrays, through submitit. It needs the extra `slurm`."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

from tailbound.errors import InputError
from tailbound.sweeps.on_local import usual_workers
from tailbound.sweeps.orders import RUN_ENVIRONMENT, Order, Outcome, in_a_line
from tailbound.sweeps.slurm_job import Requeued, stop_mark
from tailbound.sweeps.slurm_states import LOST, as_they_end

MINUTES = 240
"""A job's default length. A run that needs more is requeued, and goes on."""
TIMEOUTS = 100
ARRAY_SIZE = 1000  # Slurm's MaxArraySize is 1001 by default
RETRIES = 10
"""How often a run is submitted again if its job was lost and Slurm did not requeue it."""


def require_slurm(options: Mapping[str, Any]) -> None:
    if sys.platform == "win32":
        raise InputError("submitit needs signals that Windows lacks. Use --on local or --on ray.")
    if options.get("cluster") != "local" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "There is no sbatch or srun here. Start the sweep on a login node of the cluster, or "
            'try it on this machine with cluster = "local" under [slurm].'
        )


def launch(
    orders: Sequence[Order], workers: int | None, options: Mapping[str, Any]
) -> Generator[Outcome]:
    """In waves if their number is limited: Slurm counts by the array, and `local` not at all."""
    executor = _executor(orders, workers, dict(options))
    wave = ARRAY_SIZE if workers else len(orders)
    if options.get("cluster") == "local":
        wave = workers or usual_workers(orders)
    for first in range(0, len(orders), wave):
        yield from _side_by_side(executor, orders[first : first + wave], first)


def _side_by_side(executor: Any, orders: Sequence[Order], offset: int) -> Iterator[Outcome]:
    from unittest.mock import patch

    from submitit.core.utils import FailedJobError

    running, losses = dict[Any, int](), Counter[int]()

    def submit(indices: Sequence[int]) -> None:
        with patch.dict(os.environ, RUN_ENVIRONMENT):  # a job gets that of its submission
            jobs = executor.map_array(Requeued(), [orders[index] for index in indices])
        running.update(zip(jobs, indices, strict=True))

    try:
        for first in range(0, len(orders), ARRAY_SIZE):
            submit(range(len(orders))[first : first + ARRAY_SIZE])
        for job, state in as_they_end(running):
            index = running.pop(job)
            if _was_lost(job, state) and losses[index] < RETRIES:
                losses[index] += 1
                job.cancel(check=False)  # in case Slurm would still requeue it
                submit([index])
            else:
                yield offset + index, _error_of(job, state)
    except FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {in_a_line(error)} Correct [slurm].") from None
    finally:
        for job in running:
            job.cancel(check=False)


def _was_lost(job: Any, state: str | None) -> bool:
    """A job that leaves of itself on being told to may be recorded as FAILED, not PREEMPTED."""
    return state in LOST or (state == "FAILED" and stop_mark(job.paths).exists())


def _error_of(job: Any, state: str | None) -> str | None:
    if state is None:
        try:
            return job.result()
        except Exception:
            state = "FAILED"
    if stop_mark(job.paths).exists():
        return f"its job was stopped, and ended as {state}; the same command continues it"
    return f"its job ended as {state} with no result; see {job.paths.stderr}"


def _executor(orders: Sequence[Order], workers: int | None, options: dict[str, Any]) -> Any:
    import submitit

    # Named, because left to choose, submitit would quietly run the sweep on a login node.
    cluster, logs = options.pop("cluster", "slurm"), orders[0].place.out / "slurm-logs"
    further = options.get("additional_parameters", {})
    if not {"no-requeue", "no_requeue"} & set(further):
        options["additional_parameters"] = {"requeue": True, **further}  # not every site's default
    executor = submitit.AutoExecutor(logs, cluster, slurm_max_num_timeout=TIMEOUTS)
    executor.update_parameters(
        name="tailbound",
        timeout_min=options.pop("time", MINUTES),
        cpus_per_task=options.pop("cpus_per_task", max(order.cores for order in orders)),
        slurm_array_parallelism=workers or ARRAY_SIZE,
        **{f"slurm_{name}": value for name, value in options.items()},
    )
    return executor
