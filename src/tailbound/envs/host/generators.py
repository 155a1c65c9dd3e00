"""Private copies of the global random generators, for environments that draw from those.

Without them, copies of such an environment would share one stream. `reset(seed=...)` would not
repeat an episode, and a result would depend on which copies share a process.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

NUMPY: Any = np.random  # its stubs lack get_bit_generator and set_bit_generator
SWAPS = hasattr(NUMPY, "get_bit_generator")
"""From version 1.24, NumPy can swap its generator, which is far quicker than copying its state."""
_get = NUMPY.get_bit_generator if SWAPS else NUMPY.get_state
_set = NUMPY.set_bit_generator if SWAPS else NUMPY.set_state


class OwnGenerators:
    """Inside `with`, `np.random.*` and `random.*` draw from this object's streams."""

    def __init__(self) -> None:
        numpy = np.random.MT19937(0) if SWAPS else np.random.RandomState(0).get_state()
        self._others: tuple[Any, Any] = numpy, random.Random(0).getstate()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def seed(self, seed: int) -> None:
        with self:
            np.random.seed(seed)
            random.seed(seed)

    def were_used(self) -> bool:
        """Whether they are no longer as they were made. Asking uses them."""
        return self._draws() != OwnGenerators()._draws()

    def _draws(self) -> tuple[float, float]:
        with self:
            return np.random.random(), random.random()

    def _swap(self) -> None:
        (numpy, python), self._others = self._others, (_get(), random.getstate())
        _set(numpy)
        random.setstate(python)
