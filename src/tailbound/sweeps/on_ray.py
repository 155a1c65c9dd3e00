"""Runs as Ray tasks, on a private instance or on a cluster. It needs the extra `ray`.

Ray reads its settings when it is imported, so the driver is a process of its own. A session
that the user has open is then left alone too.
"""

import logging
import math
import os
import secrets
import signal
import site
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tailbound.errors import InputError
from tailbound.sweeps.on_local import usual_workers
from tailbound.sweeps.orders import RUN_ENVIRONMENT, Order, Outcome, execute, in_a_line
from tailbound.sweeps.process import Process

ANYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` it uploads the current folder
}
HOMES = ("HOME", "USERPROFILE")
"""What `~` stands for. On Windows only the second counts."""
RETRIES = 10
"""After the loss of a worker or a node. Each goes on from the run's checkpoint."""
MOST_QUEUED = 4096
SECONDS_TO_SAVE = 10


def private_environment(home: Path) -> dict[str, str]:
    """For an instance that listens on loopback alone, wants a token, and contacts no one.

    Even with usage statistics off, Ray asks three cloud metadata addresses where it is running,
    unless it finds a cluster's config in the home folder. So it gets a home with an empty one.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return ANYWHERE | {
        **dict.fromkeys(HOMES, str(home)),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this selects loopback
        "RAY_worker_niceness": "0",  # at Ray's 15, any other program would starve the runs
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def launch(
    orders: Sequence[Order], workers: int | None, address: str | None, options: Mapping[str, Any]
) -> Generator[Outcome]:
    for_runs = RUN_ENVIRONMENT | ({} if options.get("num_gpus") else {"JAX_PLATFORMS": "cpu"})
    if address is not None:
        cluster = {"address": address}
        yield from Process(
            _drive, orders, workers, cluster, options, for_runs, environment=ANYWHERE
        )
        return
    workers = workers or usual_workers(orders)
    private = {
        "address": "local",  # or it would join whatever cluster it finds
        "num_cpus": math.ceil(workers * max(options.get("num_cpus", o.cores) for o in orders)),
        "include_dashboard": False,
        "object_store_memory": 10**8,  # only errors pass through it
    }
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        for_runs |= {name: os.environ.get(name, str(Path.home())) for name in HOMES}
        environment = private_environment(Path(home))
        yield from Process(
            _drive, orders, workers, private, options, for_runs, environment=environment
        )


def _drive(
    orders: Sequence[Order],
    workers: int | None,
    cluster: Mapping[str, Any],
    options: Mapping[str, Any],
    environment: dict[str, str],
) -> Iterator[Outcome]:
    import ray
    from ray.exceptions import RayError

    try:
        ray.init(**cluster, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(
            f"Cannot reach Ray at {cluster['address']} ({in_a_line(error)}). Give the address that "
            "`ray start --head` printed, or none for a private instance."
        ) from None
    # A worker takes one run, since JAX's settings and an environment's globals would carry over.
    remote: Any = ray.remote(
        max_calls=1, max_retries=RETRIES, runtime_env={"env_vars": environment}
    )
    task = remote(_executed)
    waiting, running = list(enumerate(orders))[::-1], {}
    try:
        if cluster["address"] == "local":
            _require_resources(ray.cluster_resources(), options)
        while waiting or running:
            while waiting and len(running) < (workers or MOST_QUEUED):
                index, order = waiting.pop()
                placed = task.options(**{"num_cpus": order.cores, **options})
                running[placed.remote(order)] = index
            (done,), _ = ray.wait(list(running))
            try:
                error = ray.get(done)
            except RayError as loss:
                error = in_a_line(loss)
            yield running.pop(done), error
    finally:
        for reference in running:
            ray.cancel(reference)  # a KeyboardInterrupt, on which a run saves
        if running:
            ray.wait(list(running), num_returns=len(running), timeout=SECONDS_TO_SAVE)
        ray.shutdown()


def _executed(order: Order) -> str | None:
    # Ray turns SIGTERM into SystemExit, which would count as the run's fault and not be retried.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return execute(order)


def _require_resources(found: Mapping[str, float], options: Mapping[str, Any]) -> None:
    """A cluster may grow, but on a private instance such a task would wait for ever."""
    wanted = {"GPU": options.get("num_gpus", 0), "memory": options.get("memory", 0)}
    for name, amount in (wanted | options.get("resources", {})).items():
        if amount > found.get(name, 0):
            raise InputError(
                f"[ray] asks for {amount:g} of {name} for each run, and this machine has "
                f"{found.get(name, 0):g}. Ask for less, or give a cluster's --address."
            )
