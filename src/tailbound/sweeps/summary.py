"""Runs grouped over their seeds: what the tables and the reports show."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from tailbound.risk.constraint import MEAN_RETURN, PLAIN_RISK, Constraint, Objective, goals_of
from tailbound.risk.grammar import parse_saved
from tailbound.runs.spec import Role, arguments
from tailbound.sweeps.cell import as_text
from tailbound.sweeps.results import STATUSES, Result

OF_THE_TASK = arguments(Role.TASK)
RESAMPLES = 2000


@dataclass(frozen=True)
class Row:
    """One method on one task, under the same constraints."""

    task: str
    method: str
    results: Sequence[Result]

    @cached_property
    def constraints(self) -> tuple[Constraint, ...]:
        return parse_saved(self.results[0].constraints)

    @property
    def measured(self) -> tuple[Constraint, ...]:
        """Whose left-hand sides are the risks."""
        return goals_of(self.constraints, self.goal) or (PLAIN_RISK,)

    @property
    def goal(self) -> Objective:
        return self.finished[0].goal if self.finished else MEAN_RETURN

    @property
    def merit(self) -> float:
        """The objective's mean over seeds, signed so that high is good."""
        values = self.returns if self.goal == MEAN_RETURN else self.risks(-1)
        return float(-values.mean() if self.goal.is_ceiling else values.mean())

    @cached_property
    def finished(self) -> list[Result]:
        return [result for result in self.results if result.finished]

    @cached_property
    def returns(self) -> np.ndarray:
        return np.array([result.mean_return for result in self.finished], float)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        return bootstrap_interval(self.returns)

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(result.status for result in self.results)

    @property
    def status(self) -> str:
        """The worst of its seeds."""
        return next(status for status in STATUSES if self.statuses[status])

    @property
    def all_met(self) -> bool:
        """A seed that failed or is unfinished has not met its limit."""
        return self.statuses["met"] == len(self.results)

    def risks(self, index: int) -> np.ndarray:
        """The risk of every finished seed. None is ever trimmed: the worst are the point."""
        return np.array([result.risks[index] for result in self.finished])

    def worst_risk(self, index: int) -> float:
        risks = self.risks(index)
        return float(risks.max() if self.measured[index].is_ceiling else risks.min())


def bootstrap_interval(values: ArrayLike) -> tuple[float, float] | None:
    """The 95% percentile interval of the mean (Efron, 1979). With few values it is too narrow."""
    values, rng = np.sort(values), np.random.default_rng(0)
    if len(values) < 2:
        return None
    batch = min(RESAMPLES, max(1, 10**6 // len(values)))
    shapes = [(batch, len(values))] * -(-RESAMPLES // batch)
    means = np.sort(np.concatenate([rng.choice(values, shape).mean(axis=1) for shape in shapes]))
    outside = len(means) // 40
    return float(means[outside]), float(means[-1 - outside])


def rows_of(results: Sequence[Result]) -> list[Row]:
    """By task, then constraints, then method, each in the order first seen."""
    rows = []
    for env, of_env in grouped(results, lambda result: result.env).items():
        for task, of_task in _told_apart(env, of_env, OF_THE_TASK).items():
            by_limit = grouped(_methods(task, of_task), lambda row: row.results[0].constraints)
            rows += [row for rivals in by_limit.values() for row in rivals]
    return rows


def grouped[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _methods(task: str, results: Sequence[Result]) -> Iterator[Row]:
    """A name means the same settings under every limit, since figures join those by it."""
    unequal = _varying(results, ["steps"])  # an unequal budget must show, even across methods
    for method, runs in grouped(results, lambda result: result.method).items():
        names = sorted({name for run in runs for name in run.options} - set(OF_THE_TASK))
        for name, alike in _told_apart(method, runs, names, unequal).items():
            for seeds in grouped(alike, lambda result: result.constraints).values():
                yield from (Row(task, name + where, part) for where, part in _repeats(seeds))


def _repeats(results: list[Result]) -> Iterator[tuple[str, list[Result]]]:
    """The same seed twice must not narrow an interval, so repeats get a row, named by its place."""
    if _distinct(results):
        yield "", results
        return
    parts = list(grouped(results, lambda result: result.path.parent).values())
    if not all(map(_distinct, parts)):
        copies = grouped(results, lambda result: result.seed).values()
        parts = [[result for result in kth if result] for kth in zip_longest(*copies)]
    paths = [part[0].path.absolute() for part in parts]
    places = [path.relative_to(os.path.commonpath(paths)) for path in paths]
    tops = [place.parts[0] for place in places if place.parts]
    names = tops if len(set(tops)) == len(parts) else places
    yield from ((f" ({name})", part) for name, part in zip(names, parts, strict=True))


def _distinct(results: Sequence[Result]) -> bool:
    return len({result.seed for result in results}) == len(results)


def _told_apart(
    name: str, results: Sequence[Result], options: Sequence[str], always: Sequence[str] = ()
) -> dict[str, list[Result]]:
    """Under the name, followed by those of `options` that differ among them."""
    shown = list(dict.fromkeys([*_varying(results, options), *always]))

    def full_name(result: Result) -> str:
        pairs = (f"{key}={as_text(result.options[key])}" for key in shown if key in result.options)
        return ", ".join([name, *pairs])

    return grouped(results, full_name)


def _varying(results: Sequence[Result], options: Sequence[str]) -> list[str]:
    first = results[0].options
    return [key for key in options if any(r.options.get(key) != first.get(key) for r in results)]
