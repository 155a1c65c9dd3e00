"""Private copies of the global random generators, for environments that draw from those.

Without them, copies of such an environment would share one stream. `reset(seed=...)` would not
repeat an episode, and a result would depend on which copies share a process.
"""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

NUMPY: Any = np.random  # its stubs lack get_bit_generator and set_bit_generator


class OwnGenerators:
    """Inside `with`, `np.random.*` and `random.*` draw from this object's streams."""

    def __init__(self) -> None:
        self._others: tuple[Any, Any] = np.random.MT19937(0), random.Random(0).getstate()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def seed(self, seed: int) -> None:
        with self:
            np.random.seed(seed)
            random.seed(seed)

    def _swap(self) -> None:
        (numpy, python), self._others = (
            self._others,
            (NUMPY.get_bit_generator(), random.getstate()),
        )
        NUMPY.set_bit_generator(numpy)
        random.setstate(python)


def draws_globally(work: Callable[[], object]) -> bool:
    """Whether `work` uses a global generator. The caller's own streams are left as they were."""
    with OwnGenerators():
        work()
        following = np.random.random(), random.random()
    with OwnGenerators():
        return following != (np.random.random(), random.random())
