"""Which device the work is on."""

from typing import TypeVar

import jax

Tree = TypeVar("Tree")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def loop_unroll(length: int) -> int:
    """For a loop of small steps. A GPU launches kernels for each, unless it can fuse them."""
    return 1 if on_cpu() else min(length, 10)


def near_python(tree: Tree) -> Tree:
    """On the CPU, for a function that Python calls at every step: a GPU is slow to answer."""
    try:
        return jax.device_put(tree, jax.devices("cpu")[0]) if not on_cpu() else tree
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return tree
