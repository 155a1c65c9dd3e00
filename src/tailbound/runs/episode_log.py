"""What a run remembers of its training episodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.info import EnvInfo
from tailbound.policy.origin import Origin
from tailbound.risk.history import History
from tailbound.risk.totals import Total
from tailbound.rollout.faults import require_no_fault
from tailbound.rollout.segment import Episodes, EpisodeStats, histories_beside

STAGES = 8


class EpisodeLog(NamedTuple):
    """Arrays of fixed shape, so that a checkpoint can be checked against them."""

    buffer: NDArray[np.float64]
    """The totals of the latest episodes, the newest last."""
    seen: NDArray[np.int64]
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    omitted: NDArray[np.bool]

    @classmethod
    def init(cls, env_info: EnvInfo, capacity: int) -> "EpisodeLog":
        signals = np.zeros(len(env_info.signals))
        return cls(
            np.zeros((capacity, len(env_info.totals))),
            np.zeros((), np.int64),
            signals,
            signals,
            signals > 0,
        )

    @classmethod
    def after(cls, env_info: EnvInfo, origin: Origin) -> "EpisodeLog":
        """No episodes, but what a trained policy knows of its signals."""
        known = dict(origin.histories)
        steps = {t.signal: known.get(t.name, History()) for t in env_info.totals}
        lowest, highest = np.array([(h.lowest_step, h.highest_step) for h in steps.values()]).T
        omitted = np.isin(env_info.signals, origin.optional)
        return cls.init(env_info, 0)._replace(lowest=lowest, highest=highest, omitted=omitted)

    def extended(self, env_info: EnvInfo, stats: EpisodeStats) -> "EpisodeLog":
        """`stats` has a leading axis of iterations."""
        require_no_fault(env_info, stats.fault)
        lowest = np.minimum(self.lowest, stats.lowest.min(axis=0))
        highest = np.maximum(self.highest, stats.highest.max(axis=0))
        new = stats.totals.reshape(-1, len(env_info.totals))[np.flatnonzero(stats.whole)]
        buffer = np.concatenate([self.buffer, new])[len(new) :]
        omitted = self.omitted | stats.omitted.any(axis=0)
        return EpisodeLog(buffer, np.asarray(self.seen + len(new)), lowest, highest, omitted)

    def latest(self, episodes: int) -> NDArray[np.float64]:
        return self.buffer[max(0, len(self.buffer) - min(episodes, int(self.seen))) :]

    def stages(self, share: float = 1.0) -> list[Episodes]:
        """The latest episodes in parts, each of which was played by about one policy.

        They are at most that `share` of all so far.
        """
        parts = np.array_split(self.latest(min(len(self.buffer), int(share * self.seen))), STAGES)
        return [Episodes(part, self.lowest, self.highest) for part in parts]

    def histories(self, env_info: EnvInfo, own: NDArray[np.float64]) -> dict[Total, History]:
        """What is known of the policy that has played `own`."""
        return histories_beside(
            Episodes(own, self.lowest, self.highest), self.stages(), env_info.totals
        )
