"""The plain values and random generators that an environment holds, by name.

A short trial cannot show a setting or a generator that only a rare event uses, and rare events
are what a verdict is about. So copies are also compared by their attributes.
"""

from __future__ import annotations

import copy
import hashlib
import inspect
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tailbound.envs.host.dialects import is_a, layers_of

DEPTH, MOST_ITEMS = 3, 200
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
LIBRARIES = {"__main__", "gym", "gymnasium", "numpy", "jax", "tailbound"}
LIBRARIES |= set(getattr(sys, "stdlib_module_names", ("abc", "builtins", "typing")))


class Attributes(NamedTuple):
    """A digest of each, by its name."""

    values: dict[str, str]
    generators: dict[str, str]

    def first_difference(self, other: Attributes) -> str | None:
        """The name of a value of ours that `other` lacks, or holds with other contents."""
        return next((n for n, v in self.values.items() if other.values.get(n) != v), None)

    def shared_with(self, other: Attributes) -> Attributes:
        """Without what differs between two true copies, such as the time at which each was made."""
        return Attributes(*(dict(a.items() & b.items()) for a, b in zip(self, other)))


def attributes_of(env: Any) -> Attributes:
    found = Attributes({}, {})
    for owner, members in _namespaces(env):
        for name, value in _leaves(owner, members, DEPTH):
            kind = found.generators if isinstance(value, GENERATORS) else found.values
            kind[name] = _digest(value)
    return found


def reseed_generators(env: Any, seed: int) -> None:
    """Start each generator that the instance holds anew, as `reset(seed=seed)` should have.

    Otherwise new instances would all draw the same, given a constant seed or a copied object.
    """
    held = (v for layer in layers_of(env) for _, v in _leaves("", _attributes(layer), DEPTH))
    for index, generator in enumerate(value for value in held if isinstance(value, GENERATORS)):
        entropy = int(np.random.SeedSequence([seed, 2, index]).generate_state(1)[0])
        if isinstance(generator, np.random.Generator):
            bits = generator.bit_generator
            bits.state = type(bits)(entropy).state
        else:
            generator.seed(entropy)


def _namespaces(env: Any) -> Iterator[tuple[str, Any]]:
    """Look in each wrapper and the core: the object, its classes, their modules, and any of the
    user's own modules that those import.
    """
    for layer in layers_of(env):
        yield f"{type(layer).__name__}()", _attributes(layer)
        for kind in type(layer).__mro__:
            if (module := sys.modules.get(kind.__module__)) and _is_foreign(module):
                yield kind.__qualname__, dict(vars(kind))
                used = [value for value in vars(module).values() if _is_users(value)]
                yield from ((each.__name__, vars(each)) for each in (module, *used))
            elif kind.__module__ == "__main__":
                yield kind.__name__, {**vars(kind), **_globals_used_by(kind)}


def _attributes(value: Any) -> dict[str, Any]:
    slots = [name for name in getattr(type(value), "__slots__", ()) if not name.startswith("__")]
    return {
        **{name: getattr(value, name, None) for name in slots},
        **getattr(value, "__dict__", {}),
    }


def _globals_used_by(kind: type) -> dict[str, Any]:
    """The rest of a script's globals have nothing to do with its environment."""
    methods = filter(inspect.isfunction, vars(kind).values())
    return {n: m.__globals__[n] for m in methods for n in m.__code__.co_names if n in m.__globals__}


def _is_foreign(module: Any) -> bool:
    return isinstance(module, ModuleType) and module.__name__.partition(".")[0] not in LIBRARIES


def _is_users(module: Any) -> bool:
    return _is_foreign(module) and "-packages" not in str(vars(module).get("__file__", "-packages"))


def _leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, random.SystemRandom):
        return  # it has no state
    if isinstance(value, (int, float, str, count, np.generic, *GENERATORS)):
        yield name, value
    elif isinstance(value, np.ndarray):
        if value.dtype != object:
            yield name, value
    elif depth >= 0:
        for key, part in _parts(value, top=depth == DEPTH):
            yield from _leaves(f"{name}.{key}", part, depth - 1)


def _parts(value: Any, top: bool) -> list[tuple[Any, Any]]:
    if isinstance(value, (list, tuple, deque)):
        return [("length", len(value)), *enumerate(islice(value, MOST_ITEMS))]
    if inspect.isfunction(value):
        with suppress(ValueError):  # a cell may be empty
            return list(enumerate(cell.cell_contents for cell in value.__closure__ or ()))
    if not isinstance(value, dict):
        opaque = callable(value) or isinstance(value, ModuleType) or is_a(value, "Space", "Env")
        value = {} if opaque else _attributes(value)
    items = islice(value.items(), None if top else MOST_ITEMS)
    return [(k, v) for k, v in items if isinstance(k, (str, int)) and not str(k).startswith("__")]


def _digest(value: Any) -> str:
    if isinstance(value, GENERATORS):
        value = copy.deepcopy(value).random()  # the next draw stands for the state
    data = value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
    return hashlib.sha256(data).hexdigest()
