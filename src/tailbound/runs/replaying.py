"""An episode of a run's verdict, played again, as a table."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium import spaces

from tailbound.envs.actions import Actions
from tailbound.envs.info import EnvInfo
from tailbound.envs.observations import parts_of
from tailbound.errors import InputError
from tailbound.judge.tasks import env_info_for, factory_like
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint, goals_of
from tailbound.risk.grammar import parse_saved
from tailbound.rollout.backend import open_backend
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.rollout.trajectory import Trajectory
from tailbound.runs.saved import Run
from tailbound.text import aligned, figure

Columns = Iterator[tuple[str, np.ndarray]]

MOST_SHOWN = 12
"""Text has at most so many columns of the observation."""


class StepTable(dict[str, np.ndarray]):
    """Columns by name, with a row for each step. `str()` gives a table.

    A row has the observation that the action was chosen on, the action, and what came of it.
    """

    episode: int
    """Its place in the verdict, and in `episodes.csv`, from 0."""
    seed: int | None
    totals: dict[str, float]
    judged: dict[str, float]
    """Its totals in the verdict. They differ if an episode does not follow from its seed."""

    @property
    def faithful(self) -> bool:
        return all(np.isclose(self.totals[name], x, 1e-4, 1e-6) for name, x in self.judged.items())

    @property
    def summary(self) -> str:
        text = f"After {len(self['step']):,} steps: {_in_words(self.totals)}."
        otherwise = f" It went otherwise in the verdict: {_in_words(self.judged)}."
        return text + otherwise * (not self.faithful)

    def to_json(self) -> dict[str, Any]:
        columns = {n: [x if np.isfinite(x) else None for x in c.tolist()] for n, c in self.items()}
        return {**vars(self), "faithful": self.faithful, "steps": columns}

    def to_csv(self) -> str:
        text, columns = io.StringIO(), self.to_json()["steps"]
        csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
        return text.getvalue()

    def __str__(self) -> str:
        hidden = set([name for name in self if name.startswith("observation")][MOST_SHOWN:])
        columns = [[name, *map(_cell, self[name])] for name in self if name not in hidden]
        lines = aligned(list(zip(*columns, strict=True)), left=[])
        more = f" {len(hidden):,} more observed numbers are in the CSV." * bool(hidden)
        return "\n".join([*lines, f"Episode {self.episode}. {self.summary}{more}"])


def replayed(run: Run, episode: Any, env: Any, env_kwargs: Mapping[str, Any] | None) -> StepTable:
    index, env_info = index_of(run, episode), judged_task(run, env, env_kwargs)
    if env_info.factory.slots:
        raise InputError(
            f"{env_info.name} is a batch, whose episodes cannot be played again one by one. Name "
            "the single environment, if there is one."
        )
    return table_of(run, env_info, index, trajectories(run, env_info, [index])[0])


def judged_task(run: Run, env: Any, env_kwargs: Mapping[str, Any] | None) -> EnvInfo:
    task = run.policy.origin.held_out or run.policy.origin.task
    return env_info_for(run.policy, task, factory_like(task, env, env_kwargs), goals_in(run), None)


def goals_in(run: Run) -> tuple[Constraint, ...]:
    return goals_of(parse_saved(run.config["constraints"]), run.verdict.goal)


def trajectories(run: Run, env_info: EnvInfo, indices: Sequence[int]) -> list[Trajectory]:
    with open_backend(env_info) as backend:
        seeds = Seeds(run.config["seed"], Purpose.VERDICT)
        return backend.replay(run.policy, seeds, indices, as_judged=True)


def index_of(run: Run, episode: Any) -> int:
    unmet = {check.constraint for check in run.verdict.checks if check.status != "met"}
    goals = sorted(goals_in(run), key=lambda goal: str(goal) not in unmet)
    named = dict(zip(("typical", "worst"), choose(run.verdict.totals, goals), strict=True))
    text, count = str(episode).strip().lower(), run.verdict.episodes
    if text.isdecimal() and isinstance(episode, str | Integral) and int(text) < count:
        return int(text)
    if text not in named:
        raise InputError(
            f'episode must be "worst", "typical", or a row of episodes.csv from 0 to {count - 1}, '
            f"not {episode!r}."
        )
    return named[text]


def choose(totals: Mapping[str, np.ndarray], goals: Sequence[Constraint]) -> tuple[int, int]:
    """The episode nearest the median of every total; and the worst under the first goal."""
    columns = np.array(list(totals.values()))
    spreads = np.maximum(columns.std(axis=1, keepdims=True), 1e-30)
    distances = (abs(columns - np.median(columns, axis=1, keepdims=True)) / spreads).sum(axis=0)
    losses = [goal.sign * totals[goal.total.name] for goal in goals]
    return int(distances.argmin()), int(np.lexsort([-totals["return"], *losses[::-1]])[-1])


def table_of(run: Run, env_info: EnvInfo, index: int, played: Trajectory) -> StepTable:
    policy, steps = run.policy, np.arange(len(played.so_far) - 1)
    decisions, signals = steps // policy.repeat, dict(played.signals)
    table = StepTable(step=steps + 1)
    table |= _observed(policy, played.inputs[decisions])
    table |= _acted(policy.actions, played.actions[decisions])
    table["reward"] = signals.pop("return")
    table |= {"info." * (name in table) + name: values for name, values in signals.items()}
    table.episode, seeds = index, run.verdict.seeds
    table.seed = None if seeds is None else int(seeds[index])
    names = (total.name for total in env_info.totals)
    table.totals = dict(zip(names, played.so_far[-1].tolist(), strict=True))
    table.judged = {name: float(column[index]) for name, column in run.verdict.totals.items()}
    return table


def _observed(policy: Policy, inputs: np.ndarray) -> Columns:
    start = 0
    for path, part in parts_of(policy.observations.space):
        flat = inputs[:, start : (start := start + spaces.flatdim(part))]
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            flat = np.array([np.ravel(spaces.unflatten(part, row)) for row in flat])
        yield from _columns("observation", path, flat)


def _acted(actions: Actions, flat: np.ndarray) -> Columns:
    for part in actions.parts:
        whole = actions.whole[part.entries].all()
        yield from _columns(
            "action", part.path, flat[:, part.entries].astype(int if whole else float)
        )


def _columns(root: str, path: Sequence[Any], values: np.ndarray) -> Columns:
    name = ".".join(map(str, [root, *path]))
    for entry, column in enumerate(values.T):
        yield name + f"[{entry}]" * (values.shape[1] > 1), column


def _cell(value: Any) -> str:
    return "" if np.isnan(value) else str(value) if value.dtype.kind == "i" else figure(value)


def _in_words(totals: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {figure(value)}" for name, value in totals.items())
