"""The episodes of a sample, written down as they end."""

import math
from collections.abc import Sequence

import numpy as np

from tailbound.envs.host.scripts import Script
from tailbound.envs.info import EnvInfo
from tailbound.risk.totals import total_of
from tailbound.rollout.segment import Episodes
from tailbound.rollout.tally import EpisodeCounter
from tailbound.text import Say

SHARE_KEPT, FEWEST_KEPT, MOST_KEPT = 0.1, 30, 10_000
"""A verdict has 30/p episodes for a chance p, so a tenth meets such an event 19 times in 20."""


def kept_at_random(episodes: int) -> int:
    return min(episodes, MOST_KEPT, max(FEWEST_KEPT, round(SHARE_KEPT * episodes)))


class Recorder:
    """Keeps whole scripts of a random few episodes, and of those at either end of each total."""

    def __init__(self, env_info: EnvInfo, episodes: int, say: Say) -> None:
        self._counter, self._width = EpisodeCounter(episodes, say), len(env_info.signals)
        self.signals = env_info.signals
        self._columns = [(total, env_info.signals.index(total.signal)) for total in env_info.totals]
        self._totals = np.zeros((episodes, len(env_info.totals)))
        self._marks, self._firsts = np.zeros((2, episodes))
        self._seeds = np.zeros(episodes, np.int64)
        self._lowest, self._highest, self._steps = [0.0] * self._width, [0.0] * self._width, 0
        count = kept_at_random(episodes)
        chosen = np.random.default_rng(0).choice(episodes, count, replace=False)
        self._kept: dict[int, Script | None] = dict.fromkeys(chosen.tolist())
        self._extremes: dict[tuple[int, int], tuple[float, int, Script]] = {}

    def add(self, index: int, script: Script) -> None:
        script = script._replace(rows=(rows := np.array(script.rows)))
        steps = rows[1:, 1:].reshape(-1, self._width).T.tolist()
        readings = [[value for value in signal if value == value] for signal in steps]
        for column, values in enumerate(readings):
            self._lowest[column] = min(self._lowest[column], min(values, default=0))
            self._highest[column] = max(self._highest[column], max(values, default=0))
        totals = [total_of(total, readings[column]) for total, column in self._columns]
        self._totals[index], self._marks[index] = totals, rows[:, 0].sum() / len(rows)
        self._firsts[index], self._seeds[index] = rows[0, 0], script.seed
        self._steps += len(readings[0])  # each step has a reward
        if index in self._kept:
            self._kept[index] = script
        self._keep_if_extreme(index, script, totals)
        self._counter.add(1)

    def played(self) -> Episodes:
        scripts = {index: script for _, index, script in self._extremes.values()} | self._kept
        ranges = np.array(self._lowest), np.array(self._highest)
        kept = [script for script in scripts.values() if script]
        return Episodes(
            self._totals, *ranges, self._steps, self._marks, kept, self._firsts, self._seeds
        )

    def _keep_if_extreme(self, index: int, script: Script, totals: Sequence[float]) -> None:
        for column, total in enumerate(totals):
            for sign in (1, -1):
                if sign * total > self._extremes.get((column, sign), (-math.inf,))[0]:
                    self._extremes[column, sign] = sign * total, index, script
