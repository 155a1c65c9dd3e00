"""Seeds for each purpose, such that no two purposes ever share one."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

ROOM = 2**29  # times four purposes, so that a seed fits the 31 bits that any simulator takes
FACTORS = tuple(int(prime**0.5 % 1 * 2**31) | 1 for prime in (2, 3, 5))


class Purpose(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    VERDICT = 2
    EVALUATION = 3


class Seeds(NamedTuple):
    seed: int
    purpose: Purpose

    def key(self) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.key(self.seed), self.purpose)

    def resets(self, start: int = 0) -> Iterator[int]:
        """Distinct seeds for Gymnasium's `reset`, which look uniformly random in 31 bits.

        An environment may use a seed as it is, as in `seed % 12`, so no residue can be left out.
        """
        return map(_scrambled, self.numbers(start))

    def numbers(self, start: int = 0) -> Iterator[int]:
        """What `resets` scrambles. The remainder by four tells the purpose."""
        offset = int(np.random.default_rng(self).integers(ROOM)) + start
        return (i % ROOM * len(Purpose) + self.purpose for i in count(offset))


def _scrambled(number: int) -> int:
    """One to one on 31 bits, as is each xor with a shift, and each product with an odd factor."""
    for factor in FACTORS:
        number = (number ^ number >> 15) * factor % 2**31
    return number ^ number >> 15


def noise_seed(reset_seed: int) -> int:
    """A seed for the policy that no environment gets, or both would draw the same numbers."""
    return reset_seed + ROOM * len(Purpose)
