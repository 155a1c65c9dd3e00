"""Runs grouped over their seeds: what the tables and the reports show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tailbound.risk.constraint import PLAIN_RISK, Constraint
from tailbound.risk.grammar import parse_all
from tailbound.sweeps.cell import as_text
from tailbound.sweeps.results import Result

Item, Key = TypeVar("Item"), TypeVar("Key", bound=Hashable)

OF_THE_TASK = ("env_kwargs", "eval_env", "eval_env_kwargs", "horizon", "action_bounds")
RESAMPLES = 2000


@dataclass(frozen=True)
class Row:
    """One method on one task, under the same constraints."""

    task: str
    method: str
    results: Sequence[Result]

    @cached_property
    def constraints(self) -> tuple[Constraint, ...]:
        return parse_all(self.results[0].constraints)

    @property
    def measured(self) -> tuple[Constraint, ...]:
        """Whose left-hand sides are the risks."""
        return self.constraints or (PLAIN_RISK,)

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
    def all_met(self) -> bool:
        """A seed that failed or is unfinished has not met its limit."""
        return self.statuses["met"] == len(self.results)

    def risks(self, index: int) -> np.ndarray:
        """Of every finished seed. None is ever trimmed: the worst are the point."""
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
            for rivals in grouped(of_task, lambda result: result.constraints).values():
                rows += _methods(task, rivals)
    return rows


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _methods(task: str, rivals: Sequence[Result]) -> Iterable[Row]:
    unequal = _varying(rivals, ["steps"])  # an unequal budget must show, even across methods
    for method, runs in grouped(rivals, lambda result: result.method).items():
        names = sorted({name for run in runs for name in run.options} - set(OF_THE_TASK))
        for name, alike in _told_apart(method, runs, names, unequal).items():
            # The same seed twice is one run twice, and must not narrow an interval.
            by_seed = grouped(alike, lambda result: result.seed).values()
            yield Row(task, name, [first for first, *_ in by_seed])
            for again in (result for _, *others in by_seed for result in others):
                yield Row(task, f"{name} ({again.path.name})", [again])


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
