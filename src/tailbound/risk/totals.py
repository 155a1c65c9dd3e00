"""How a signal, one number a step, becomes a total, one number an episode.

The arithmetic takes its array library as `xp`, so that a policy (JAX, float32) and a verdict
(NumPy, float64) add up by the same rule.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from tailbound.errors import InputError
from tailbound.text import number

Kind = Literal["sum", "peak", "lowest", "last", "any"]
SUMMED_UNASKED = ("cost", "return")
LEVELS = ("peak", "lowest", "last")
"""The kinds that pick one reading, and so have no value in an episode that gave none."""


@dataclass(frozen=True)
class Total:
    """A signal (a path into `info`, or `return` for the reward) and the way it adds up."""

    signal: str
    kind: Kind = "sum"
    missing: float | None = None
    """What a level counts as in an episode that never reports its signal."""

    @property
    def name(self) -> str:
        bare = self.kind == ("sum" if self.signal in SUMMED_UNASKED else "any")
        missing = "" if self.missing is None else f", missing={number(self.missing)}"
        return self.signal if bare else f"{self.kind}({self.signal}{missing})"

    @property
    def needs_a_reading(self) -> bool:
        return self.kind in LEVELS and self.missing is None

    def without_a_reading(self) -> InputError:
        return InputError(
            f"An episode can end without reporting {self.signal!r}, and then it has no "
            f"{self.name}. Say what such an episode counts as, with your own number for N: "
            f"{self.kind}({self.signal}, missing=N)."
        )


RETURN = Total("return")


def signals_of(totals: Iterable[Total]) -> tuple[str, ...]:
    """The signals that these totals read, each once, in order."""
    return tuple(dict.fromkeys(total.signal for total in totals))


class RunningTotals(NamedTuple):
    """An episode so far. All zeros is its start. Leading axes are a batch."""

    steps: Any
    totals: Any
    seen: Any
    """1 where a total's signal has been reported: a peak starts at its first value, not at 0."""


def zero_totals(
    xp: ModuleType, totals: Sequence[Total], batch: tuple[int, ...] = ()
) -> RunningTotals:
    shape = (*batch, len(totals))
    return RunningTotals(xp.zeros(batch), xp.zeros(shape), xp.zeros(shape))


def record(
    xp: ModuleType, totals: Sequence[Total], so_far: RunningTotals, signals: Any
) -> RunningTotals:
    """Enter one step. `signals` follows `signals_of(totals)`; NaN means "not reported"."""
    if not totals:
        return so_far._replace(steps=so_far.steps + 1)
    names = signals_of(totals)
    values = xp.stack([signals[..., names.index(total.signal)] for total in totals], axis=-1)
    updated = [
        _combine(xp, total.kind, so_far.totals[..., i], so_far.seen[..., i] > 0, values[..., i])
        for i, total in enumerate(totals)
    ]
    omitted, kept = xp.isnan(values), so_far.totals
    if any(total.missing for total in totals):
        missing = np.array([total.missing or 0.0 for total in totals], kept.dtype)
        kept = xp.where(so_far.seen > 0, kept, missing)
    return RunningTotals(
        steps=so_far.steps + 1,
        totals=xp.where(omitted, kept, xp.stack(updated, axis=-1)),
        seen=xp.where(omitted, so_far.seen, 1.0),
    )


def total_of(total: Total, readings: Sequence[float]) -> float:
    """What `record` comes to after a whole episode, and many times quicker."""
    if not readings:
        return total.missing or 0.0
    match total.kind:
        case "sum":
            return math.fsum(readings)
        case "peak":
            return max(readings)
        case "lowest":
            return min(readings)
        case "last":
            return readings[-1]
        case "any":
            return float(any(readings))


def _combine(xp: ModuleType, kind: Kind, total: Any, seen: Any, value: Any) -> Any:
    match kind:
        case "sum":
            return total + value
        case "peak":
            return xp.where(seen, xp.maximum(total, value), value)
        case "lowest":
            return xp.where(seen, xp.minimum(total, value), value)
        case "last":
            return value
        case "any":
            return xp.where(value == 0, total, 1.0)
