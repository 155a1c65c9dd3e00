"""What a run remembers of its training episodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.world import World
from tailbound.risk.history import History
from tailbound.risk.totals import Total
from tailbound.rollout.faults import require_no_fault
from tailbound.rollout.segment import Harvest, Played, histories_beside

STAGES = 8


class Experience(NamedTuple):
    """Arrays of fixed shape, so that a checkpoint can be checked against them."""

    buffer: NDArray[np.float64]
    """The totals of the latest episodes, the newest last."""
    seen: NDArray[np.int64]
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    omitted: NDArray[np.bool]

    @classmethod
    def init(cls, world: World, capacity: int) -> "Experience":
        signals = np.zeros(len(world.signals))
        return cls(
            np.zeros((capacity, len(world.totals))),
            np.zeros((), np.int64),
            signals,
            signals,
            signals > 0,
        )

    def extended(self, world: World, harvest: Harvest) -> "Experience":
        """`harvest` has a leading axis of iterations."""
        require_no_fault(world, harvest.fault)
        lowest = np.minimum(self.lowest, harvest.lowest.min(axis=0))
        highest = np.maximum(self.highest, harvest.highest.max(axis=0))
        new = harvest.totals.reshape(-1, len(world.totals))[np.flatnonzero(harvest.whole)]
        buffer = np.concatenate([self.buffer, new])[len(new) :]
        omitted = self.omitted | harvest.omitted.any(axis=0)
        return Experience(buffer, np.asarray(self.seen + len(new)), lowest, highest, omitted)

    def latest(self, episodes: int) -> NDArray[np.float64]:
        return self.buffer[max(0, len(self.buffer) - min(episodes, int(self.seen))) :]

    def stages(self) -> list[Played]:
        """The latest episodes in parts, each of which was played by about one policy."""
        parts = np.array_split(self.latest(len(self.buffer)), STAGES)
        return [Played(part, self.lowest, self.highest) for part in parts]

    def histories(self, world: World, own: NDArray[np.float64]) -> dict[Total, History]:
        """Of the policy that has played `own`."""
        return histories_beside(Played(own, self.lowest, self.highest), self.stages(), world.totals)
