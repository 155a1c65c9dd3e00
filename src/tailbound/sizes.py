"""The largest sizes that we take on. Anything past them is refused before work starts."""

import psutil

from tailbound import cgroups
from tailbound.errors import InputError, require

LARGEST = {
    "steps": 10**12,
    "total_steps": 10**12,
    "horizon": 10**6,
    "num_envs": 2**16,
    "repeat": 1_000,
    "episodes": 10**7,
    "workers": 256,
}
OBSERVATION_SIZE = 2**17
ACTION_SIZE = 2**14
"""The policy's outputs: one for each entry of a Box, and one for each value of a discrete entry."""
CONSTRAINTS = 16
RUNS = 100_000
"""A sweep may have this many."""
SWEEP_FILE_BYTES = 10**7
LEVELS = 1_000
"""A disturbance may have this many."""


def require_sizes(seed: int = 0, **sizes: int | None) -> None:
    require("seed", seed, 0, 2**32 - 1, whole=True)
    for name, value in sizes.items():
        require(name, value, 1, LARGEST[name], whole=True)


def require_at_most(limit: int, size: int, what: str, fix: str) -> None:
    if size > limit:
        raise InputError(f"There are {size:,} {what}, and the limit is {limit:,}. {fix}")


def require_memory(needed: float, what: str, fix: str) -> None:
    if needed > (usable := usable_memory()):
        holder = (
            "machine has" if usable == psutil.virtual_memory().total else "container or job has"
        )
        raise InputError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and this {holder} "
            f"{usable / 1e9:,.1f} GB. {fix}"
        )


def usable_memory(*, free: bool = False) -> int:
    """In bytes: the machine's, or the limit of a container or a job if that is less.

    With `free`, only what is not in use now.
    """
    machine = psutil.virtual_memory()
    return min([machine.available if free else machine.total, *cgroups.memory(free)])
