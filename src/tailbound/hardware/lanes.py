"""One compiled program on several cores.

XLA's own threads gain nothing on networks this small. So a program runs in *lanes*, each a CPU
device with a full copy of the data, and the functions here give them different pieces of work. A
meeting of the lanes costs as much as a small gradient step, so the pieces are large. They never
depend on the number of lanes, so any number gives the same results.
"""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any

import jax
import jax.numpy as jnp
import loky
import numpy as np
from jax.sharding import Mesh

from tailbound.hardware.devices import on_cpu

SIDE, PLACE = AXES = "side", "place"
"""The lanes form two teams, one for each of the pieces of `side_by_side`."""
MOST_LANES = 8
SENT_ALONE = 2**15
"""Numbers in an array for which a copy costs more than a meeting of its own."""
WAIT_FOR_EVER = (
    "--xla_cpu_collective_call_terminate_timeout_seconds=-1 "
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds=-1"
)
"""Or XLA aborts the process when a lane waits 40 s for the other, as after a laptop's sleep."""

_axes: ContextVar[tuple[str, ...]] = ContextVar("axes", default=AXES)
"""Those of the lanes that run the code that is being traced."""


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
    count = power_of_two_within(min(jax.device_count(), MOST_LANES))
    usable = on_cpu() and count > 1
    return Mesh(np.reshape(jax.devices()[:count], (2, -1)), AXES) if usable else None


def power_of_two_within(count: int) -> int:
    return 1 << max(count, 1).bit_length() - 1


def lane_count() -> int:
    """How many share the code that is being traced."""
    return math.prod(_sizes(_axes.get()).values())


def in_pieces(function: Callable[[Any], Any], pieces: Any) -> Any:
    """`jax.lax.map`, over a leading axis whose length is a power of two."""
    count = len(jax.tree.leaves(pieces)[0])
    return _shared(lambda i: function(jax.tree.map(lambda x: x[i], pieces)), count, _axes.get())


def side_by_side[First, Second](
    first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    if not on_cpu():
        return first(), second()
    one, other = jax.jit(_in_a_team(first)), jax.jit(_in_a_team(second))  # each is traced once
    blank = jax.tree.map(jnp.zeros_like, (one.eval_shape(), other.eval_shape()))

    def work(side: jax.Array) -> Any:
        return jax.lax.cond(side == 0, lambda: (one(), blank[1]), lambda: (blank[0], other()))

    firsts, seconds = _shared(work, 2, (SIDE,))
    return jax.tree.map(lambda x: x[0], firsts), jax.tree.map(lambda x: x[1], seconds)


def _in_a_team[First](work: Callable[[], First]) -> Callable[[], First]:
    def traced() -> First:
        _axes.set((PLACE,))
        return work()

    return lambda: copy_context().run(traced)


def _shared(work: Callable[[jax.Array], Any], count: int, axes: tuple[str, ...]) -> Any:
    """The results of `count` pieces, stacked. Spare lanes repeat the work of their neighbours."""
    if not (sizes := _sizes(axes)):
        return jax.lax.map(work, jnp.arange(count))
    axes, size = tuple(sizes), math.prod(sizes.values())
    first = jax.lax.axis_index(axes) * count // size
    if count <= size:
        return jax.tree.map(lambda x: x[:: size // count], _of_all(work(first), axes))
    own = jax.lax.map(work, first + jnp.arange(count // size))
    return jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), _of_all(own, axes))


def _sizes(axes: tuple[str, ...]) -> dict[str, int]:
    mesh = jax.sharding.get_abstract_mesh()
    return {a: mesh.shape[a] for a in axes if a in mesh.manual_axes and mesh.shape[a] > 1}


def _of_all(tree: Any, axes: tuple[str, ...]) -> Any:
    """Each array from every lane, stacked. Small ones of one type travel in one parcel."""
    leaves, structure = jax.tree.flatten(tree)
    parcels: dict[Any, list[int]] = {}
    for i, leaf in enumerate(leaves):
        parcels.setdefault(i if leaf.size >= SENT_ALONE else str(leaf.dtype), []).append(i)
    for members in parcels.values():
        each = jax.lax.all_gather(jnp.concatenate([leaves[i].ravel() for i in members]), axes)
        ends = np.cumsum([leaves[i].size for i in members])
        for i, end in zip(members, ends, strict=True):
            leaves[i] = each[:, end - leaves[i].size : end].reshape(len(each), *leaves[i].shape)
    return jax.tree.unflatten(structure, leaves)
