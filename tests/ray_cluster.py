"""A real Ray cluster of two nodes on loopback, and a way to kill one of its workers."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from tailbound.sweeps.on_ray import private_environment

SERVE = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, object_store_memory=10**8, include_dashboard=False)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@contextmanager
def two_nodes():
    """Gives its address and its first process. Meanwhile this process holds its token."""
    with tempfile.TemporaryDirectory() as home:
        environment = private_environment(Path(home))
        client = {name: value for name, value in environment.items() if name.startswith("RAY_")}
        with (
            subprocess.Popen(
                [sys.executable, "-c", SERVE],
                env=os.environ | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            ) as server,
            mock.patch.dict(os.environ, client),
        ):
            yield server.stdout.readline().strip(), psutil.Process(server.pid)


def kill_a_trainer(ancestor, out, seconds=300):
    """kill -9 a descendant that is part of the way through a run. Gives that run's folder."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for process in ancestor.children(recursive=True):
            with suppress(psutil.Error):
                log = Path(f"/proc/{process.pid}/fd/2").resolve()
                run = log.with_suffix("")
                metrics = run / "metrics.csv"
                if (
                    log.is_relative_to(out)
                    and metrics.exists()
                    and not (run / "verdict.json").exists()
                ):
                    process.kill()
                    return run
        time.sleep(0.1)
    raise TimeoutError("no run began")
