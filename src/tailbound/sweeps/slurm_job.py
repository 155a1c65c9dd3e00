"""A run inside a Slurm job, which saves itself on every signal that may end the job.

`scancel` sends SIGTERM, and so does pre-emption. submitit ignores that. It requeues on a warning
signal, which comes before a time limit, but before pre-emption only under `send_user_signal`.
"""

import signal
import sys
import time
from pathlib import Path
from typing import Any

from tailbound.sweeps.orders import Order, execute

SECONDS_FOR_A_WARNING = 2
"""Which may follow SIGTERM."""


class Requeued:
    """submitit requeues a job that has timed out only if its callable has `checkpoint`.

    The run has saved itself by then, so the job to requeue is simply the same one.
    """

    def __call__(self, order: Order) -> str | None:
        from submitit import JobEnvironment

        mark = stop_mark(JobEnvironment().paths)
        mark.unlink(missing_ok=True)  # a job that Slurm has requeued keeps its paths
        warning = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]
        requeue: Any = signal.getsignal(warning)
        received: list[int] = []
        interruptible = True

        def stop(number: int, _: object) -> None:
            nonlocal interruptible
            received.append(number)
            if interruptible:
                interruptible = False  # a further signal must not cut the saving short
                raise KeyboardInterrupt

        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a batch job may ignore it
            for number in (signal.SIGTERM, warning):
                signal.signal(number, stop)
            error = execute(order)
            interruptible = False
            if not (error and received):
                return error
        except KeyboardInterrupt:
            if not received:
                raise
        if warning not in received:
            mark.touch()
            time.sleep(SECONDS_FOR_A_WARNING)
        if warning in received:
            mark.unlink(missing_ok=True)
            requeue(warning, None)
        sys.exit(128 + signal.SIGTERM)  # with no result, which would mark a requeued job as over

    def checkpoint(self, order: Order) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, order)


def stop_mark(paths: Any) -> Path:
    """The file by which a job says that it was told to stop, and did not fail by itself."""
    return paths.result_pickle.with_suffix(".stopped")
