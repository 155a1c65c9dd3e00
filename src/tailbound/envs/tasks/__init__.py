"""The built-in tasks, a module each. A module is imported only when its task is asked for."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium

HORIZONS = {"tws": 5, "hihr": 5, "gamble": 20, "lotto": 20, "four-room": 100, "point-goal": 1000}
NAMES = tuple(HORIZONS)


@dataclass(frozen=True)
class Task:
    summary: str
    make: Callable[[], Any]
    constraint: str
    steps: int
    repeat: int = 1
    width: int = 64


def load(name: str) -> Task:
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").TASK


def register() -> None:
    for name, horizon in HORIZONS.items():
        gymnasium.register(
            f"tailbound/{name}-v0",
            entry_point="tailbound.envs.as_gymnasium:make_task",
            max_episode_steps=horizon,
            kwargs={"name": name},
        )
