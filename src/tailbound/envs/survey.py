"""What `check` sees in an environment under random actions."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tailbound.envs.copies import Kind
from tailbound.envs.trial import random_steps
from tailbound.envs.world import World
from tailbound.risk.grammar import SIGNAL
from tailbound.risk.totals import SUMMED_UNASKED

EPISODES, SECONDS = 100, 10
MOST_ENTRIES, MOST_SIGNALS = 8, 200
KINDS = {"sum": np.sum, "peak": np.max, "lowest": np.min, "last": lambda values: values[-1]}


@dataclass(frozen=True)
class Signal:
    lowest: float
    """In one step."""
    highest: float
    reported: float
    """The share of steps that have it."""
    totals: dict[str, tuple[float, float, float]]
    """By the kind of total: its least, mean and greatest over the episodes."""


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
            "seeds": f"it {kind.value}" + ("" if kind.independent else "; one copy will be used"),
            "episodes": f"{self.episodes:,} of random actions, of {_span(*self.lengths)} steps",
        }
        rows = [["signal", "in a step", "steps", *KINDS]] + [
            [
                name,
                _span(signal.lowest, None, signal.highest),
                f"{signal.reported:.0%}",
                _span(*signal.totals["sum"]),
                *(f"{signal.totals[kind][1]:.4g}" for kind in list(KINDS)[1:]),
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
                *(f"  {name}: {reason}" for name, reason in self.unusable.items()),
                "",
                "Totals are means over the episodes, with the range of a sum in brackets.",
                f'A constraint looks like --constraint "{self._example()}".',
            ]
        )

    def _example(self) -> str:
        name = next(n for n in ("cost", *list(self.signals)[1:], "return") if n in self.signals)
        total = name if name in SUMMED_UNASKED else f"sum({name})"
        sign = ">=" if name == "return" else "<="
        return f"cvar({total}, 0.9) {sign} {self.signals[name].totals['sum'][1]:.2g}"


def survey(world: World, episodes: int | None, seed: int) -> Survey:
    rows: dict[str, list[list[float]]] = defaultdict(list)
    unusable, lengths, values = dict[str, str](), list[int](), defaultdict[str, list[float]](list)
    deadline = math.inf if episodes else time.monotonic() + SECONDS
    with closing(world.host_env()) as env:
        spaces, stepping = (env.env.observation_space, env.env.action_space), []
        steps = random_steps(env, world.actions, seed)
        while len(lengths) < (episodes or EPISODES) and not (
            lengths and time.monotonic() > deadline
        ):
            began, (_, step) = time.perf_counter(), next(steps)
            stepping.append(time.perf_counter() - began)
            for name, value in [("return", step.signals[0]), *_entries(step.info)]:
                if isinstance(value, str):
                    unusable[name] = value
                else:
                    values[name].append(value)
            if step.ended:
                lengths.append(env.steps)
                for name, seen in values.items():
                    rows[name].append([len(seen), *(total(seen) for total in KINDS.values())])
                values.clear()
    usable = [name for name in rows if name not in unusable][:MOST_SIGNALS]
    return Survey(
        env=world.source.name,
        observations=str(spaces[0]),
        observation_size=world.observations.size,
        actions=str(spaces[1]),
        horizon=world.horizon,
        horizon_is=_horizon_is(world),
        steps_per_second=1 / float(np.median(stepping)),
        compiled=world.source.compiled is not None,
        seeds=world.copies.kind.name.lower(),
        episodes=len(lengths),
        lengths=(min(lengths), float(np.mean(lengths)), max(lengths)),
        signals={name: _summary(np.array(rows[name]), lengths) for name in usable},
        unusable=unusable,
    )


def _entries(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float | str]]:
    """Each signal's name, with its value or else the reason that it has none."""
    for key, value in info.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _entries(value, f"{name}.")
        elif value is None or name == "return":  # that name is the reward's
            continue
        elif not re.fullmatch(SIGNAL, name):
            yield name, "a constraint cannot spell this key; use letters, digits and _"
        elif isinstance(value, list | tuple) or np.ndim(value):
            shown = {f"[{index}]": entry for index, entry in enumerate(value[:MOST_ENTRIES])}
            if np.ndim(value[0] if len(value) else 0) == 0:
                yield from _entries(shown, name)
        elif np.asarray(value).dtype.kind not in "biuf":
            yield name, "not a number"
        else:
            yield name, float(value) if math.isfinite(value) else "NaN or infinite at some steps"


def _summary(episodes: np.ndarray, lengths: list[int]) -> Signal:
    """`episodes` has a row for each that reported the signal; in the others its totals are 0."""
    counts, _, peaks, lows, _ = episodes.T
    totals = np.pad(episodes[:, 1:], ((0, len(lengths) - len(episodes)), (0, 0))).T
    return Signal(
        float(lows.min()),
        float(peaks.max()),
        float(counts.sum() / sum(lengths)),
        {
            kind: (float(column.min()), float(column.mean()), float(column.max()))
            for kind, column in zip(KINDS, totals, strict=True)
        },
    )


def _horizon_is(world: World) -> str:
    if world.truncates:
        return "where episodes are cut"
    return "as seen in trial episodes" if world.bounded else "an estimate; no time limit was seen"


def _span(least: float, mean: float | None, greatest: float) -> str:
    if least == greatest:
        return f"{least:.4g}"
    span = f"{least:.4g} to {greatest:.4g}"
    return span if mean is None else f"{mean:.4g} ({span})"
