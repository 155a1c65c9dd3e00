"""Thirteen tasks in their natural units, each with a limit and a tuned rule to beat.

Choose settings on the six of `TUNING`, and keep the six of `HELD_OUT` to test them. Each task is
one file that stands alone. Its `step` and `rule` never branch on a value, so that `tune_rules` can
play them in batches.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import gymnasium as gym

TUNING = ("battery", "inventory", "reactor", "queueing", "portfolio", "reservoir")
HELD_OUT = ("maintenance", "building", "irrigation", "execution", "fishery", "ramp")
HIDDEN = ("dosing",)
"""These hide their state, so each rule is a controller with a memory."""
NAMES = TUNING + HELD_OUT + HIDDEN


class FieldTask(NamedTuple):
    """An environment's class, its limits, a rule, and the range of each parameter of the rule."""

    env: type[gym.Env]
    constraint: str | list[str]
    rule: Callable[..., Any]
    search: dict[str, tuple[float, float]]


def load(name: str) -> FieldTask:
    if name not in NAMES:
        raise ValueError(f"{name!r} is not a field task. Choose from {NAMES}.")
    module = import_module(f"{__name__}.{name}")
    return FieldTask(getattr(module, name.title()), module.CONSTRAINT, module.rule, module.SEARCH)


def verdict_episodes(horizon: int) -> int:
    """The size of the verdict that the rules are tuned to pass about nine times in ten."""
    return 1000 if horizon <= 60 else 500 if horizon <= 400 else 250
