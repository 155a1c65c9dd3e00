"""Which device the work is on."""

from functools import cache
from importlib import import_module
from typing import Any

import jax


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def loop_unroll(length: int) -> int:
    """A GPU launches kernels for each small step of a loop, unless it can fuse them."""
    return 1 if on_cpu() else min(length, 10)


def near_python[Tree](tree: Tree) -> Tree:
    """On the CPU, for a function that Python calls at every step: a GPU is slow to answer."""
    try:
        return jax.device_put(tree, jax.devices("cpu")[0]) if not on_cpu() else tree
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return tree


def in_this_thread[Tree](tree: Tree) -> Tree:
    """A copy for a function that Python calls very often, and whose answer it always waits for.

    JAX's own CPU hands each call to another thread, which takes twice as long as a small network.
    """
    device = _synchronous_cpu()
    return jax.device_put(jax.device_get(tree), device) if device else near_python(tree)


@cache
def _synchronous_cpu() -> Any:
    """JAX's public switch is for the whole process, and works only before its first use."""
    try:
        client = import_module("jaxlib.xla_client").make_cpu_client(asynchronous=False)
    except ImportError, AttributeError, TypeError:  # jaxlib does not promise to keep it
        return None
    return client.local_devices()[0]
