"""Playing random actions, to see what an environment reports."""

import math
import re
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tailbound.envs.host.env import HostStep
from tailbound.envs.host.trial import random_steps, trace
from tailbound.envs.survey import Signal, Survey
from tailbound.envs.world import World
from tailbound.risk.grammar import SIGNAL

EPISODES, SECONDS = 100, 10
MOST_ENTRIES, MOST_SIGNALS = 8, 200
TOTALS = {"sum": sum, "peak": max, "lowest": min, "last": lambda values: values[-1]}


class Episode(NamedTuple):
    length: int
    signals: dict[str, list[float]]
    """The number of steps that reported each, then its totals."""
    unusable: dict[str, str]


def survey(world: World, episodes: int | None, seed: int) -> Survey:
    deadline, played = math.inf if episodes else time.monotonic() + SECONDS, list[Episode]()
    with closing(world.host_env()) as env:
        spaces = str(env.env.observation_space), str(env.env.action_space)
        steps = (step for _, step in random_steps(env, world.actions, seed))
        while len(played) < (episodes or EPISODES) and not (played and time.monotonic() > deadline):
            played.append(_episode(steps))
        began = time.perf_counter()
        timed = len(trace(random_steps(env, world.actions, seed)))
        speed = timed / (time.perf_counter() - began)
    lengths = [episode.length for episode in played]
    unusable = {name: why for episode in played for name, why in episode.unusable.items()}
    names = dict.fromkeys(n for episode in played for n in episode.signals if n not in unusable)
    costed = replace(world, recipe=world.recipe._replace(signals=("return", "cost")))
    return Survey(
        env=world.source.name,
        observations=spaces[0],
        observation_size=world.observations.size,
        actions=spaces[1],
        horizon=world.horizon,
        horizon_is=_horizon_is(world),
        steps_per_second=speed,
        compiled=world.source.compiled is not None,
        seeds=(costed if "cost" in names else world).copies.kind.name.lower(),
        episodes=len(played),
        lengths=(min(lengths), float(np.mean(lengths)), max(lengths)),
        signals={name: _summary(name, played) for name in list(names)[:MOST_SIGNALS]},
        unusable=unusable,
    )


def _episode(steps: Iterator[HostStep]) -> Episode:
    values, unusable, length = defaultdict[str, list[float]](list), dict[str, str](), 0
    for step in steps:
        length += 1
        for name, value in [("return", step.signals[0]), *_entries(step.info)]:
            if isinstance(value, str):
                unusable[name] = value
            else:
                values[name].append(value)
        if step.ended:
            break
    signals = {n: [len(v), *(total(v) for total in TOTALS.values())] for n, v in values.items()}
    return Episode(length, signals, unusable)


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
        elif isinstance(value, list | tuple | deque) or np.ndim(value):
            entries = enumerate(islice(value, MOST_ENTRIES))
            yield from _entries({f"[{i}]": x for i, x in entries if np.isscalar(x)}, name)
        elif np.asarray(value).dtype.kind not in "biuf":
            yield name, "not a number"
        else:
            yield name, float(value) if math.isfinite(value) else "NaN or infinite at some steps"


def _summary(name: str, played: list[Episode]) -> Signal:
    """In an episode that never reported it, a signal's totals are 0."""
    rows = np.array([episode.signals.get(name, [0] * 5) for episode in played], float)
    counts, _, peaks, lows, _ = rows[rows[:, 0] > 0].T
    return Signal(
        float(lows.min()),
        float(peaks.max()),
        float(counts.sum() / sum(episode.length for episode in played)),
        {
            kind: (float(column.min()), float(column.mean()), float(column.max()))
            for kind, column in zip(TOTALS, rows.T[1:], strict=True)
        },
    )


def _horizon_is(world: World) -> str:
    if world.truncates:
        return "where episodes are cut"
    return "as seen in trial episodes" if world.bounded else "an estimate; no time limit was seen"
