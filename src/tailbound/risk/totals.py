"""How a signal, one number a step, becomes a total, one number an episode.

The arithmetic takes its array library as `xp`, so that a policy (JAX, float32) and a verdict
(NumPy, float64) add up by the same rule.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, NamedTuple

Kind = Literal["sum", "peak", "lowest", "last", "any"]
SUMMED_UNASKED = ("cost", "return")


@dataclass(frozen=True)
class Total:
    """A signal (a path into `info`, or `return` for the reward) and the way it adds up."""

    signal: str
    kind: Kind = "sum"

    @property
    def name(self) -> str:
        bare = self.kind == ("sum" if self.signal in SUMMED_UNASKED else "any")
        return self.signal if bare else f"{self.kind}({self.signal})"


RETURN = Total("return")


def signals_of(totals: Iterable[Total]) -> tuple[str, ...]:
    """The signals that these totals read, each once, in order."""
    return tuple(dict.fromkeys(total.signal for total in totals))


class Ledger(NamedTuple):
    """An episode so far. All zeros is its start. Leading axes are a batch."""

    steps: Any
    totals: Any
    seen: Any
    """1 where a total's signal has been reported: a peak starts at its first value, not at 0."""


def open_ledger(xp: ModuleType, totals: Sequence[Total], batch: tuple[int, ...] = ()) -> Ledger:
    shape = (*batch, len(totals))
    return Ledger(xp.zeros(batch), xp.zeros(shape), xp.zeros(shape))


def record(xp: ModuleType, totals: Sequence[Total], ledger: Ledger, signals: Any) -> Ledger:
    """Enter one step. `signals` follows `signals_of(totals)`; NaN means "not reported"."""
    if not totals:
        return ledger._replace(steps=ledger.steps + 1)
    names = signals_of(totals)
    values = xp.stack([signals[..., names.index(total.signal)] for total in totals], axis=-1)
    updated = [
        _combine(xp, total.kind, ledger.totals[..., i], ledger.seen[..., i] > 0, values[..., i])
        for i, total in enumerate(totals)
    ]
    omitted = xp.isnan(values)
    return Ledger(
        steps=ledger.steps + 1,
        totals=xp.where(omitted, ledger.totals, xp.stack(updated, axis=-1)),
        seen=xp.where(omitted, ledger.seen, 1.0),
    )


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
