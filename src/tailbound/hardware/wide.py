"""A part of a program that computes in 64 bits, while the rest has JAX's x64 turned off.

A nested `jax.enable_x64` is not enough: JAX batches and lowers the part later, outside that
context, and then fails on a matrix product or a random draw. So the part is one primitive, whose
rules enter the context again, and its 64-bit arrays travel outside it as 32-bit words.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import batching, mlir

WIDE = ("float64", "int64", "uint64", "complex128")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Words:
    """The bits of a 64-bit array, along a new last axis."""

    bits: Any
    dtype: str = field(metadata={"static": True})


def is_wide(array: Any) -> bool:
    return str(array.dtype) in WIDE


def packed(tree: Any) -> Any:
    def pack(leaf: Any) -> Any:
        array = jnp.asarray(leaf)
        return (
            Words(array[..., None].view(np.uint32), str(array.dtype)) if is_wide(array) else array
        )

    return jax.tree.map(pack, tree)


def unpacked(tree: Any) -> Any:
    """It takes NumPy's arrays anywhere, and JAX's only inside `in_64_bits`."""

    def unpack(leaf: Any) -> Any:
        return leaf.bits.copy().view(leaf.dtype)[..., 0] if isinstance(leaf, Words) else leaf

    return jax.tree.map(unpack, tree, is_leaf=lambda node: isinstance(node, Words))


def in_64_bits(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, which must take and give no 64-bit array. It has no gradient."""
    arguments = jax.tree.map(jnp.asarray, arguments)
    with jax.enable_x64(True):
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    results = _part.bind(*jax.tree.leaves(arguments), traced=traced)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _run(*arrays: Any, traced: Any) -> Any:
    with jax.enable_x64(True):
        return jaxpr_as_fun(traced)(*arrays)


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], *, traced: Any) -> tuple[Any, Any]:
    results = in_64_bits(jax.vmap(partial(_run, traced=traced), tuple(axes)), *arrays)
    return results, [0] * len(results)


def _lower(context: Any, *values: Any, traced: Any) -> Any:
    with jax.enable_x64(True):
        return mlir.lower_fun(jaxpr_as_fun(traced), multiple_results=True)(context, *values)


_part = Primitive("in_64_bits")
_part.multiple_results = True
_part.def_impl(_run)
_part.def_abstract_eval(lambda *_, traced: traced.out_avals)
batching.primitive_batchers[_part] = _batch
mlir.register_lowering(_part, _lower)
