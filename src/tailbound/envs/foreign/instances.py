"""In the other Python: the simulators that a worker holds, by number."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from tailbound.envs.foreign.names import Found, look_up
from tailbound.envs.host import mujoco_warnings
from tailbound.envs.host.plain_spaces import as_plain
from tailbound.envs.host.simulator import Facts, Recipe, Simulator
from tailbound.pipes import Pipe, as_bytes


class Instances:
    """Each result becomes bytes at once, since the next step may write over it."""

    def __init__(self) -> None:
        self.simulators: dict[int, Simulator] = {}

    def look_up(self, name: str, kwargs: dict[str, Any]) -> Found:
        return look_up(name, kwargs)

    def open(self, number: int, recipe: Recipe) -> Facts:
        self.simulators[number] = simulator = Simulator(recipe)
        observations, actions, *rest = simulator.facts()
        return Facts(as_plain(observations), as_plain(actions), *rest)

    def call(self, number: int, method: str, *arguments: Any) -> Any:
        return getattr(self.simulators[number], method)(*arguments)

    def close(self, number: int) -> None:
        self.simulators.pop(number).close()

    def step_all(self, orders: Sequence[tuple[int, Any, int]], keys: set[str]) -> list[list[bytes]]:
        """Hold each action for so many steps. Of `info`, only those keys are sent."""
        return [self._held(self.simulators[n], action, most, keys) for n, action, most in orders]

    def _held(self, simulator: Simulator, action: Any, most: int, keys: set[str]) -> list[bytes]:
        results: list[bytes] = []
        for left in reversed(range(most)):
            observation, *outcome, info = simulator.step(deepcopy(action) if left else action)
            last = not left or outcome[1] or outcome[2]
            kept = {key: value for key, value in info.items() if str(key) in keys}
            results.append(as_bytes((observation if last else None, *outcome, kept)))
            if last:
                break
        return results


def serve(pipe: Pipe) -> None:
    instances = Instances()
    mujoco_warnings.watch(pipe.send)
    pipe.send(None)  # it has started
    pipe.serve(instances)
    for number in list(instances.simulators):
        with suppress(Exception):
            instances.close(number)
