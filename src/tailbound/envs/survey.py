"""What `check` saw in an environment, and its wording."""

from dataclasses import asdict, dataclass
from typing import Any

from tailbound.envs.host.copies import Kind
from tailbound.risk.totals import LEVELS, Total
from tailbound.text import figure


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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        kind = Kind[self.seeds.upper()]
        speed = " one at a time; compiled batches are far faster" if self.compiled else ""
        facts = {
            "observations": f"{self.observations}, {self.observation_size:,} numbers when flat",
            "actions": self.actions,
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
                *(f"  {name:<14}{' '.join(text.split())}" for name, text in facts.items()),
                "",
                *("  " + "".join(map(str.ljust, row, widths)).rstrip() for row in rows),
                *(
                    f"  {name}: {signal.missing:.0%} of episodes never report it; say what those "
                    f"count as, as in last({name}, missing=N)"
                    for name, signal in self.signals.items()
                    if signal.missing
                ),
                *(f"  {name}: {reason}" for name, reason in self.unusable.items()),
                "",
                "Totals are means over the episodes, with the range of a sum in brackets.",
                f'A constraint looks like --constraint "{self._example()}".',
            ]
        )

    def _example(self) -> str:
        """On a flag or a signal that varies, if there is no `cost`."""
        sums = {name: signal.totals["sum"] for name, signal in self.signals.items()}
        varied = [name for name, (least, _, most) in sums.items() if least < most]
        flags = [name for name in varied if (sums[name][0], sums[name][2]) == (0, 1)]
        ranked = (n for n in ("cost", *flags, *varied, *sums) if n in sums and n != "return")
        name = next(ranked, "return")
        if name in flags and name != "return":
            return f"prob({name}) <= 1%"
        sign = ">=" if name == "return" else "<="
        return f"cvar({Total(name).name}, 0.9) {sign} {figure(sums[name][1], 2)}"


def _span(least: float, mean: float | None, greatest: float) -> str:
    if least == greatest:
        return figure(least)
    span = f"{figure(least)} to {figure(greatest)}"
    return span if mean is None else f"{figure(mean)} ({span})"
