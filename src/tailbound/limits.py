"""The largest sizes that we take on. Anything past them is refused before work starts."""

import psutil

from tailbound.errors import InputError, require

LARGEST = {
    "steps": 10**12,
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
"""Of a sweep."""
SWEEP_FILE_BYTES = 10**7
LEVELS = 1_000
"""Of a disturbance."""


def require_sizes(seed: int = 0, **sizes: int | None) -> None:
    require("seed", seed, 0, 2**32 - 1, whole=True)
    for name, value in sizes.items():
        require(name, value, 1, LARGEST[name], whole=True)


def require_at_most(limit: int, size: int, what: str, fix: str) -> None:
    if size > limit:
        raise InputError(f"There are {size:,} {what}, and the limit is {limit:,}. {fix}")


def require_memory(needed: float, what: str, fix: str) -> None:
    if needed > (installed := psutil.virtual_memory().total):
        raise InputError(
            f"{what} would need about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{installed / 1e9:,.0f} GB. {fix}"
        )
