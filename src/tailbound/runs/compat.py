"""Runs of earlier formats, upgraded as they are read. Their files are never rewritten for it.

The values here are those that the earlier versions used, and must not follow later ones.
"""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from tailbound.judge.verdict import Verdict
from tailbound.learn.problem import Problem
from tailbound.policy.origin import Origin, PlayedTask
from tailbound.policy.senses import Senses
from tailbound.risk.measures import Worst

RENAMED_IN_FORMAT_3 = (
    (r"^experience\.", "episode_log."),
    (r"^slots\.", "env_state."),
    (r"^(env_state\.running(\.carry)?)\.ledger\.", r"\1.so_far."),
    (r"^state\.(penalties|shortfall)\.", "state.rule."),
    (r"^state\.(window|multiplier)s\.(\d+)\.", r"state.rule.\2.\1."),
    # These were Optax's own names.
    (r"\.1\.inner_states\.muon\.inner_state\.0\.", ".matrices."),
    (r"\.1\.inner_states\.adam\.inner_state\.0\.", ".rest."),
    (r"\.(matrices|rest|optimiser)\.count$", r".\1.steps"),
    (r"\.(matrices|rest|optimiser)\.mu\.", r".\1.momentum."),
    (r"\.(rest|optimiser)\.nu\.", r".\1.variance."),
    (r"\.ns_coeffs$", ".coefficients"),
    # PPO had one state for both networks, VPG a pair of states, and TRPO only the critic's.
    (r"\.optimiser(\.\w+\.momentum|\.rest\.variance|)\.0\.", r".actor_optimiser\1."),
    (r"\.optimiser(\.\w+\.momentum|\.rest\.variance|)\.1\.", r".critic_optimiser\1."),
    (r"\.optimiser(\.\w+\.(steps|coefficients))$", r".actor_optimiser\1"),
    (r"\.optimiser\.", ".critic_optimiser."),
    # With no constraint, the learner was the whole state.
    (r"^state\.", "state.learner."),
)
"""Patterns of a checkpoint's keys and their replacements, in the order that they apply."""
UNSAVED_PRESETS: dict[str, dict[str, float]] = {
    "uav": {"warm_up": 0.3, "first_multiplier": 0.2, "recency": 2.0},
    "hopper-velocity": {"warm_up": 0.0, "first_multiplier": 0.3},
    "point-goal": {"floor": 0.9},
    "car-goal": {"floor": 0.9},
}


def checkpoint(arrays: dict[str, np.ndarray], format: int) -> dict[str, np.ndarray]:
    """Each array under its old key and its new ones, since a user's method has kept its own."""
    if format >= 3:
        return arrays
    for pattern, new in RENAMED_IN_FORMAT_3:
        arrays = {re.sub(pattern, new, name): array for name, array in arrays.items()} | arrays
    if "state.optimiser.rest.momentum.output" in arrays:  # TRPO never moves its actor's optimiser
        arrays = {
            name.replace("policy.network", f"actor_optimiser.{moment}"): np.zeros_like(array)
            for name, array in arrays.items()
            for moment in ("matrices.momentum", "rest.momentum", "rest.variance")
        } | arrays
    return arrays


def resolved(config: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """The saved `Problem.resolved`. Before format 3, methods used these and saved none."""
    if "resolved" in config:
        return config["resolved"]
    long, warm_up = max(0.0, 1 - 25 / problem.decisions), 0.05 if problem.cheap_steps else 0.15
    values: dict[str, Any] = {"warm_up": warm_up, "first_multiplier": 2.0, "recency": 0.0}
    values |= UNSAVED_PRESETS.get(config["env"], {}) | ({"warm_up": 0.0} if problem.parent else {})
    floor = values.pop("floor", 0.5 * long)
    floors = [0.05 * long if isinstance(c.measure, Worst) else floor for c in problem.constraints]
    return values | {"floors": floors}


def masks(config: dict[str, Any] | None) -> bool:
    """Whether a run reads action masks, as none did that began up to 0.5.0."""
    return config is None or "senses" in config


def senses(config: dict[str, Any]) -> Senses:
    return Senses.from_json(config.get("senses", Senses()))


def nevers(config: dict[str, Any]) -> tuple[str, ...]:
    """Up to 0.5.0, each spelling of "never" trained in its own way."""
    return tuple(config.get("nevers", ()))


def asked(saved: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """The sizes and settings that the saved run was given, as far as its config can tell."""
    if "asked" in saved:
        # Version 0.2.0 had one trace for every task, and recorded it as if it had been given.
        unasked = ("trace", 0.92) if saved["versions"]["tailbound"] == "0.2.0" else None
        return dict(pair for pair in saved["asked"].items() if pair != unasked)
    # Format 1 kept only the outcome, in which steps are rounded to whole rounds.
    rounding = max(config["steps"] / config["plan"]["rounds"] for config in (saved, wanted))
    alike = abs(saved["steps"] - wanted["steps"]) <= rounding
    steps = wanted["asked"].get("steps") if alike else saved["steps"]
    return {"steps": steps, "horizon": saved["horizon"], "repeat": saved["plan"]["repeat"]}


def completed_origin(origin: Origin, config: dict[str, Any], verdict: Verdict) -> Origin:
    """Add what a policy of 0.5.0 or before does not hold, but its run does."""
    known, task = dict(origin.histories), origin.task
    record = tuple(
        (name, replace(known[name], lowest_total=float(x.min()), highest_total=float(x.max())))
        for name, x in verdict.totals.items()
        if name in known
    )
    asked = config["asked"].get("horizon") if "asked" in config else task.horizon
    task = replace(task, declared_horizon=None if asked else task.horizon)
    if not config.get("eval_env"):
        return replace(origin, task=replace(task, record=record))
    kwargs = json.dumps(config["eval_env_kwargs"])
    held_out = PlayedTask(config["eval_env"], kwargs, config["own_env"], asked, record=record)
    return replace(origin, task=task, held_out=held_out)
