"""Playing random actions, to see what an environment reports."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from tailbound.envs.entries import entries_of
from tailbound.envs.host.copies import Kind
from tailbound.envs.host.env import HostEnv, HostStep
from tailbound.envs.host.trial import trace, trial_steps
from tailbound.envs.images import images_in
from tailbound.envs.info import EnvInfo
from tailbound.envs.survey import Signal, Survey
from tailbound.risk.totals import LEVELS, SUMMED_UNASKED, Total, total_of

EPISODES, SECONDS = 100, 10
MOST_SIGNALS = 200
KINDS = ("sum", *LEVELS)
RESETS_BETWEEN_REPLAYS, SECONDS_TO_REPLAY = 30, 2


class EpisodeSummary(NamedTuple):
    length: int
    signals: dict[str, list[float]]
    """The number of steps that reported each, then its totals."""
    unusable: dict[str, str]


def survey(env_info: EnvInfo, episodes: int | None, seed: int, history: int) -> Survey:
    deadline, played = math.inf if episodes else time.monotonic() + SECONDS, list[EpisodeSummary]()
    with closing(env_info.host_env()) as env:
        spaces = str(env.facts.observation_space), str(env.facts.action_space)
        steps = (step.outcome for step in trial_steps(env, env_info.actions, seed))
        while len(played) < (episodes or EPISODES) and not (played and time.monotonic() > deadline):
            played.append(_episode(steps))
        began = time.perf_counter()
        timed = len(trace(trial_steps(env, env_info.actions, seed)))
        speed = timed * (env_info.factory.slots or 1) / (time.perf_counter() - began)
        repeats = env_info.factory.slots or _repeats(env, env_info, seed, played)
    lengths = [episode.length for episode in played]
    unusable = {name: why for episode in played for name, why in episode.unusable.items()}
    names = dict.fromkeys(n for episode in played for n in episode.signals if n not in unusable)
    costed = env_info.configured(signals=("return", "cost"))
    kind = (costed if "cost" in names else env_info).copies.kind
    return Survey(
        env=env_info.name,
        observations=spaces[0],
        observation_size=env_info.observations.size - env_info.observations.mask,
        actions=spaces[1],
        horizon=env_info.horizon,
        horizon_is=_horizon_is(env_info),
        steps_per_second=speed,
        compiled=env_info.factory.compiled is not None,
        seeds=(Kind.CARRIES if kind.judged_side_by_side and not repeats else kind).name.lower(),
        episodes=len(played),
        lengths=(min(lengths), float(np.mean(lengths)), max(lengths)),
        signals={name: _summary(name, played) for name in list(names)[:MOST_SIGNALS]},
        unusable=unusable,
        masked=bool(env_info.observations.mask),
        history=history,
        images=tuple(image[1:4] for image in images_in(env_info.facts.observation_space)),
        batch=env_info.factory.slots,
        python=env_info.factory.python,
    )


def _repeats(env: HostEnv, env_info: EnvInfo, seed: int, played: list[EpisodeSummary]) -> bool:
    """Whether whole episodes come out as before, now that the instance has another past."""
    steps = (step.outcome for step in trial_steps(env, env_info.actions, seed))
    deadline = time.monotonic() + SECONDS_TO_REPLAY
    for before in played:
        for _ in range(RESETS_BETWEEN_REPLAYS):
            if time.monotonic() > deadline:
                return True
            env.reset()
        again = _episode(steps)
        if any(before.signals.get(name) != again.signals.get(name) for name in SUMMED_UNASKED):
            return False
    return True


def _episode(steps: Iterator[HostStep]) -> EpisodeSummary:
    values, unusable, length = defaultdict[str, list[float]](list), dict[str, str](), 0
    for step in steps:
        length += 1
        for name, value in [("return", step.signals[0]), *entries_of(step.info)]:
            if isinstance(value, str):
                unusable[name] = value
            else:
                values[name].append(value)
        if step.ended:
            break
    signals = {n: [len(v), *(total_of(Total(n, k), v) for k in KINDS)] for n, v in values.items()}
    return EpisodeSummary(length, signals, unusable)


def _summary(name: str, played: list[EpisodeSummary]) -> Signal:
    rows = np.array([episode.signals[name] for episode in played if name in episode.signals])
    counts, sums, peaks, lows, lasts = rows.T
    sums = np.pad(sums, (0, len(played) - len(rows)))  # where it is never reported, it sums to 0
    return Signal(
        float(lows.min()),
        float(peaks.max()),
        float(counts.sum() / sum(episode.length for episode in played)),
        {
            kind: (float(column.min()), float(column.mean()), float(column.max()))
            for kind, column in zip(KINDS, (sums, peaks, lows, lasts), strict=True)
        },
        missing=1 - len(rows) / len(played),
    )


def _horizon_is(env_info: EnvInfo) -> str:
    if env_info.truncates:
        return "where episodes are cut"
    bounded = env_info.bounded
    return "as seen in trial episodes" if bounded else "an estimate; no time limit was seen"
