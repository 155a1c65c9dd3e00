"""The built-in tasks, a module each. A module is imported only when its task is asked for."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium

HORIZONS = {
    "tws": 5,
    "hihr": 5,
    "gamble": 20,
    "lotto": 20,
    "invest": 20,
    "hedge": 30,
    "four-room": 100,
    "point-goal": 1000,
    "car-goal": 1000,
    "uav": 100,
    "load-balance": 200,
    **{
        f"{robot}-velocity": 1000
        for robot in ("ant", "halfcheetah", "hopper", "swimmer", "walker2d")
    },
}
NAMES = tuple(HORIZONS)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """Defaults that suit an environment. Each is the same for every method."""

    steps: int | None = None
    constraint: str = "none"
    objective: str = "maximise mean(return)"
    repeat: int = 1
    settings: Mapping[str, float] = field(default_factory=dict, hash=False)
    """They replace the values of these names in `learn.defaults.settings`."""


@dataclass(frozen=True, kw_only=True)
class Task(Preset):
    summary: str
    make: Callable[[], Any]


MUJOCO = {
    "Ant-v5": Preset(steps=3_000_000),
    "HalfCheetah-v5": Preset(steps=1_000_000),
    "Hopper-v5": Preset(steps=1_000_000),
    # A stroke pays off long afterwards, and a short view settles for one lunge.
    "Swimmer-v5": Preset(steps=1_000_000, settings={"discount": 0.999, "trace": 0.99}),
    "Walker2d-v5": Preset(steps=2_000_000),
}
"""Presets for Gymnasium's own environments, under their own ids."""


def load(name: str) -> Task:
    if name.endswith("-velocity"):
        return importlib.import_module(f"{__name__}.velocity").TASKS[name]
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").TASK


def register() -> None:
    for name, horizon in HORIZONS.items():
        gymnasium.register(
            f"tailbound/{name}-v0",
            entry_point="tailbound.envs.as_gymnasium:make_task",
            max_episode_steps=horizon,
            kwargs={"name": name},
        )
