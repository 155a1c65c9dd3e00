"""What `check` saw in an environment, and its wording."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from tailbound.envs.host.copies import Kind
from tailbound.risk.totals import LEVELS, Total
from tailbound.text import figure

BAD = re.compile(
    r"(?<![a-z])(cost|crash|colli|fail|fall|fell|violat|unsafe|breach|hazard|damage|late|lost|loss"
    r"|short|illegal|invalid|overflow|spill|penalt|risk|danger|discomfort|hypo|broke)",
    re.IGNORECASE,
)
"""The starts of words that name something to limit."""


@dataclass(frozen=True)
class Signal:
    lowest: float
    """This and `highest` are values of one step."""
    highest: float
    reported: float
    """The share of steps that have it."""
    totals: dict[str, tuple[float, float, float]]
    """By the kind of total: its least, mean and greatest over the episodes that have one."""
    missing: float
    """The share of episodes that never report it, and so have only a sum."""


@dataclass(frozen=True)
class Survey:
    """`str()` says it in words."""

    env: str
    observations: str
    observation_size: int
    actions: str
    horizon: int
    horizon_is: str
    steps_per_second: float
    compiled: bool
    seeds: str
    """One of `copies.Kind`, in lower case."""
    episodes: int
    lengths: tuple[int, float, int]
    signals: dict[str, Signal]
    unusable: dict[str, str]
    """Entries of `info` that no constraint can be on, and why."""
    masked: bool = False
    """Whether it says which actions are legal."""
    history: int = 0
    """The steps that `history="auto"` would remember."""
    images: tuple[tuple[int, int, int], ...] = ()
    """The height, width and channels of each."""
    batch: int | None = None
    """The size of a vector environment."""
    python: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        kind = Kind[self.seeds.upper()]
        speed = " one at a time; compiled batches are far faster" if self.compiled else ""
        facts = {
            "observations": f"{self.observations}, {self.observation_size:,} numbers when flat",
            "images": ", ".join(" × ".join(map(str, sides)) for sides in self.images),
            "history": f"the past helps, so a policy would remember about {self.history:,} steps"
            if self.history
            else "a policy would remember no observations; --history N asks for some",
            "actions": self.actions + "; a mask says which are legal" * self.masked,
            "runs": self._place,
            "horizon": f"{self.horizon:,} steps, {self.horizon_is}",
            "speed": f"{self.steps_per_second:,.0f} steps a second{speed}",
            "seeds": f"it {kind.value}"
            + ("" if kind.judged_side_by_side else "; it is judged on one copy at a time"),
            "episodes": f"{self.episodes:,} of random actions, of {_span(*self.lengths)} steps",
        }
        rows = [["signal", "in a step", "steps", "sum", *LEVELS]] + [
            [
                name,
                _span(signal.lowest, None, signal.highest),
                f"{signal.reported:.0%}",
                _span(*signal.totals["sum"]),
                *(figure(signal.totals[kind][1]) for kind in LEVELS),
            ]
            for name, signal in self.signals.items()
        ]
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        return "\n".join(
            [
                self.env,
                *(f"  {name:<14}{' '.join(text.split())}" for name, text in facts.items() if text),
                "",
                *(
                    "  " + "".join(map(str.ljust, row, widths, strict=False)).rstrip()
                    for row in rows
                ),
                *(
                    f"  {name}: {signal.missing:.0%} of episodes never report it; say what those "
                    f"count as, as in last({name}, missing=N)"
                    for name, signal in self.signals.items()
                    if signal.missing
                ),
                *(f"  {name}: {reason}" for name, reason in self.unusable.items()),
                "",
                "Totals are means over the episodes, with the range of a sum in brackets.",
                self._advice(),
            ]
        )

    @property
    def _place(self) -> str:
        if self.batch:
            return f"as a batch of {self.batch:,}"
        return f"in {self.python}" if self.python else ""

    def _advice(self) -> str:
        """An example only on a signal whose name says that it is bad."""
        for name in sorted(filter(BAD.search, self.signals), key=lambda name: name != "cost"):
            signal = self.signals[name]
            least, mean, most = signal.totals["sum"]
            limit = f"cvar({Total(name).name}, 0.9) <= {figure(mean, 2)}"
            if signal.highest == most == 1 and least in (0, 1):
                limit = f"prob({name}) <= 1%"
            if signal.lowest >= 0 or name == "cost":
                return f'A constraint looks like --constraint "{limit}".'
        limit = f"cvar(return, 0.9) >= {figure(self.signals['return'].totals['sum'][1], 2)}"
        return f'No signal is plainly a cost. A floor on bad returns is --constraint "{limit}".'


def _span(least: float, mean: float | None, greatest: float) -> str:
    if least == greatest:
        return figure(least)
    span = f"{figure(least)} to {figure(greatest)}"
    return span if mean is None else f"{figure(mean)} ({span})"
