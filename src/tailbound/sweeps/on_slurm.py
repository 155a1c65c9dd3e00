"""Runs as Slurm job arrays, through submitit. It needs the extra `slurm`."""

import os
import shutil
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

from tailbound.errors import InputError
from tailbound.sweeps.on_local import usual_workers
from tailbound.sweeps.orders import RUN_ENVIRONMENT, Order, Outcome, execute, in_a_line

MINUTES = 240
"""Of a job, by default. A run that needs more is requeued, and goes on."""
TIMEOUTS = 100
ARRAY_SIZE = 1000  # Slurm's MaxArraySize is 1001 by default
SECONDS_BETWEEN_LOOKS = 2


class Requeued:
    """submitit requeues a job that has timed out only if its callable has `checkpoint`.

    It then exits, on which the run saves itself, so the job to requeue is simply the same one.
    """

    def __call__(self, order: Order) -> str | None:
        return execute(order)

    def checkpoint(self, order: Order) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, order)


def require_slurm(options: Mapping[str, Any]) -> None:
    if options.get("cluster") != "local" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "There is no sbatch or srun here. Start the sweep on a login node of the cluster, or "
            'try it on this machine with cluster = "local" under [slurm].'
        )


def launch(
    orders: Sequence[Order], workers: int | None, options: Mapping[str, Any]
) -> Generator[Outcome, None, None]:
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
    from submitit.helpers import as_completed

    running = {}
    try:
        for first in range(0, len(orders), ARRAY_SIZE):
            with patch.dict(os.environ, RUN_ENVIRONMENT):  # a job gets that of its submission
                jobs = executor.map_array(Requeued(), orders[first : first + ARRAY_SIZE])
            running |= {job: index for index, job in enumerate(jobs, offset + first)}
        for job in as_completed(list(running), poll_frequency=SECONDS_BETWEEN_LOOKS):
            try:
                error = job.result()
            except Exception:
                error = f"its job ended as {job.state} with no result; see {job.paths.stderr}"
            yield running.pop(job), error
    except FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {in_a_line(error)} Correct [slurm].") from None
    finally:
        for job in running:
            job.cancel(check=False)


def _executor(orders: Sequence[Order], workers: int | None, options: dict[str, Any]) -> Any:
    import submitit

    # Named, because left to choose, submitit would quietly run the sweep on a login node.
    cluster, logs = options.pop("cluster", "slurm"), orders[0].place.out / "slurm-logs"
    executor = submitit.AutoExecutor(logs, cluster, slurm_max_num_timeout=TIMEOUTS)
    executor.update_parameters(
        name="tailbound",
        timeout_min=options.pop("time", MINUTES),
        cpus_per_task=options.pop("cpus_per_task", max(order.cores for order in orders)),
        slurm_array_parallelism=workers or ARRAY_SIZE,
        **{f"slurm_{name}": value for name, value in options.items()},
    )
    return executor
