"""One compiled program on two cores.

XLA's own threads gain nothing on networks this small. So a program runs in two *lanes*, each a
CPU device with a full copy of the data, and the functions here give them different work. A
meeting of the lanes costs as much as a gradient step, so work is split only in large pieces.
With one device the same pieces run in turn, and give the same numbers.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import loky
import numpy as np
from jax.sharding import Mesh

from tailbound.hardware.devices import on_cpu

First = TypeVar("First")
Second = TypeVar("Second")

AXIS = "lane"
SENT_ALONE = 2**15
"""Numbers in an array for which a copy costs more than a meeting of its own."""
WAIT_FOR_EVER = (
    "--xla_cpu_collective_call_terminate_timeout_seconds=-1 "
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds=-1"
)
"""Or XLA aborts the process when a lane waits 40 s for the other, as after a laptop's sleep."""


def ask_for_lanes() -> None:
    """JAX takes the number of CPU devices only before its first use. The user's choice stands."""
    flags = os.environ.get("XLA_FLAGS", "")
    chosen = jax.config.values["jax_num_cpu_devices"] >= 0 or "platform_device_count" in flags
    if not chosen and loky.cpu_count() > 1:
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", 2)
    if jax.config.values["jax_num_cpu_devices"] > 1 and "xla_cpu_collective_call" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {WAIT_FOR_EVER}".strip()


def lanes() -> Mesh | None:
    crashes = version("jaxlib") == "0.11.2"  # its compiler does, on an empty array in `shard_map`
    usable = on_cpu() and jax.device_count() > 1 and not crashes
    return Mesh(jax.devices()[:2], (AXIS,)) if usable else None


def halves(function: Callable[[Any], Any], pairs: Any) -> Any:
    """`jax.lax.map`, over a leading axis of two."""
    return _in_each_lane(lambda lane: function(jax.tree.map(lambda pair: pair[lane], pairs)))


def side_by_side(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    if not on_cpu():
        return first(), second()
    one, other = jax.jit(first), jax.jit(second)  # so that each is traced once
    blank = jax.tree.map(jnp.zeros_like, (one.eval_shape(), other.eval_shape()))
    firsts, seconds = _in_each_lane(
        lambda lane: jax.lax.cond(lane == 0, lambda: (one(), blank[1]), lambda: (blank[0], other()))
    )
    return jax.tree.map(lambda x: x[0], firsts), jax.tree.map(lambda x: x[1], seconds)


def _in_each_lane(work: Callable[[jax.Array], Any]) -> Any:
    """The results, stacked. One device runs the very same code twice, so that it rounds alike."""
    if AXIS in jax.sharding.get_abstract_mesh().manual_axes:
        return _of_both(work(jax.lax.axis_index(AXIS)))
    return jax.lax.map(work, jnp.arange(2))


def _of_both(tree: Any) -> Any:
    """Each array from both lanes, stacked. Small ones of one type travel in one parcel."""
    leaves, structure = jax.tree.flatten(tree)
    parcels: dict[Any, list[int]] = {}
    for i, leaf in enumerate(leaves):
        parcels.setdefault(i if leaf.size >= SENT_ALONE else str(leaf.dtype), []).append(i)
    for members in parcels.values():
        both = jax.lax.all_gather(jnp.concatenate([leaves[i].ravel() for i in members]), AXIS)
        ends = np.cumsum([leaves[i].size for i in members])
        for i, end in zip(members, ends, strict=True):
            leaves[i] = both[:, end - leaves[i].size : end].reshape(2, *leaves[i].shape)
    return jax.tree.unflatten(structure, leaves)
