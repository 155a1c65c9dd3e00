"""How a policy's action changes with what it remembers, all else held as it was."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import compress
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from matplotlib.ticker import PercentFormatter

from tailbound.policy.memories import Budget, QuantileLevel
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Priced, has_budget, inputs_for, is_free
from tailbound.reports.look import SERIES, add_legend, mark_limit, new_axes
from tailbound.reports.page import Chart
from tailbound.risk.constraint import Constraint, Objective
from tailbound.risk.totals import RunningTotals, zero_totals

Inputs = Float[np.ndarray, "situations inputs"]

POINTS, MOST_SITUATIONS, MOST_NUMBERS, MOST_LINES = 61, 1000, 4_000_000, 6


class Question(NamedTuple):
    """One thing that the policy remembers."""

    name: str
    levels: np.ndarray
    varied: Callable[[float], Inputs]
    """The situations, with it set to a level."""
    limit: float | None = None


def charts(policy: Policy, visited: Inputs | None) -> list[Chart]:
    """With no situations that it has `visited`, at the average input of its training."""
    where = "averaged over situations from replayed episodes"
    if visited is None:
        visited = np.asarray(policy.normaliser.mean)[None].copy()
        visited[:, policy.normaliser.kept] = 1  # every action is taken to be legal
        where = "at the average observation of training, which may be no real situation"
    count = min(MOST_SITUATIONS, max(MOST_NUMBERS // visited.shape[1], 1))
    inputs = visited[np.linspace(0, len(visited) - 1, count).round().astype(int)]
    return [_chart(policy, question, where) for question in _questions(policy, inputs)]


def response(policy: Policy, batches: Iterable[Inputs]) -> Float[np.ndarray, "batches outputs"]:
    """The mean sample in each: a share for each discrete action, or a place in [−1, 1]."""

    @jax.jit
    def mean_sample(inputs: Array) -> Array:
        outputs = policy.outputs(inputs)
        noise = jax.random.normal(jax.random.key(0), (len(inputs), policy.distribution.size))
        return policy.distribution.sample(outputs, noise, policy.temperature).clip(-1, 1).mean(0)

    return np.array([mean_sample(inputs) for inputs in batches])


def with_total(memory: Budget, inputs: Inputs, constraint: Constraint, value: float) -> Inputs:
    """As if the episode's total so far were `value`."""
    observations, recalled = np.split(inputs, [inputs.shape[1] - memory.size], axis=1)
    same = [total == constraint.total for total in memory.totals]
    at_start = memory.recall(zero_totals(jax.numpy, memory.totals), jax.numpy.zeros(0))
    totals = np.where(same, value, (recalled - at_start)[:, -len(same) :])
    so_far = RunningTotals(recalled[:, 0] * memory.horizon, totals, None)
    return np.concatenate([observations, memory.recall(so_far, jax.numpy.zeros(0))], axis=1)


def _with_spent(memory: Priced, inputs: Inputs, index: int, value: float) -> Inputs:
    """As if the total of one constraint were `value`."""
    ones, varied = np.ones(len(memory.constraints)), inputs.copy()
    recalled = memory.recall(RunningTotals(np.zeros(()), value * ones, ones), jax.numpy.zeros(0))
    start, end = 1 + np.cumsum([0, *map(inputs_for, memory.constraints)])[index : index + 2]
    varied[:, -memory.size :][:, start:end] = recalled[start:end]
    return varied


def _with_level(inputs: Inputs, level: float) -> Inputs:
    return np.column_stack([inputs[:, :-1], np.full(len(inputs), level)])


def _questions(policy: Policy, inputs: Inputs) -> Iterator[Question]:
    memory = policy.memory
    if isinstance(memory, QuantileLevel):
        name = f"quantile level of {memory.constraint.total.name} so far"
        yield Question(name, np.linspace(0, 1, POINTS), partial(_with_level, inputs))
    if isinstance(memory, Priced):
        for index, c in enumerate(memory.constraints):
            if has_budget(c) and c.total.kind == "sum":
                level = c.sign * float(memory.dial.budgets[index]) if is_free(c) else c.level
                reach = 1.25 * (level or c.sign * float(memory.spans[index]))
                varied = partial(_with_spent, memory, inputs, index)
                yield Question(
                    f"{c.total.name} so far",
                    np.sort(np.linspace(0, reach, POINTS)),
                    varied,
                    None if isinstance(c, Objective) else level,
                )
    if isinstance(memory, Budget):
        for total in dict.fromkeys(memory.totals):
            index = memory.totals.index(total)
            c = memory.constraints[index]
            levels = _levels(policy, c, index - len(memory.totals))
            varied = partial(with_total, memory, inputs, c)
            limit = None if total.kind == "any" or isinstance(c, Objective) else c.level
            yield Question(f"{total.name} so far", levels, varied, limit)


def _levels(policy: Policy, constraint: Constraint, column: int) -> np.ndarray:
    """From nothing spent to a little past the limit; or, for a level, round those it has seen."""
    limit, kind = constraint.level, constraint.total.kind
    if kind == "any":
        return np.array([0.0, 1.0])
    if kind == "sum" and limit:
        return np.sort(np.linspace(0, 1.25 * limit, POINTS))
    mean, spread = policy.normaliser.mean[column], 2 * policy.normaliser.deviation[column] or 1
    ends = [limit, mean + spread, *([] if kind == "sum" and mean >= 0 else [mean - spread])]
    return np.linspace(float(min(ends)), float(max(ends)), POINTS)


def _chart(policy: Policy, question: Question, where: str) -> Chart:
    name, levels, varied, limit = question
    means = response(policy, map(varied, levels))
    discrete, labels = policy.actions.categorical, _labels(policy)
    shown = "share, or mean action" if policy.actions.mixed else "mean action, from −1 to 1"
    axes = new_axes(name, "share of decisions" if discrete else shown)
    moving = sorted(labels, key=lambda i: (-np.ptp(means[:, i]), -means[:, i].max()))[:MOST_LINES]
    handles = [
        axes.plot(levels, means[:, i], color=colour, label=labels[i])[0]
        for i, colour in zip(sorted(moving), SERIES, strict=False)
    ]
    if discrete:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes, handles if limit is None else [*handles, mark_limit(axes, limit, True)])
    caption = f"What the policy would do if only the {name} were changed, {where}."
    if len(labels) > MOST_LINES:
        caption += f" These are the {MOST_LINES} of {len(labels):,} lines that change the most."
    return Chart(f"Action by {name}", caption, axes.figure)


def _labels(policy: Policy) -> dict[int, str]:
    """A label for each of the network's outputs, by its index."""
    actions = policy.actions
    names = ["action"] if actions.size == 1 else [f"action[{i}]" for i in range(actions.size)]
    labels = dict(enumerate(compress(names, ~actions.unordered)))
    first, width = len(labels), max(actions.counts, default=0)
    equals = " " if actions.size == 1 else " = "
    for entry, place in enumerate(np.flatnonzero(actions.unordered)):
        for offset in range(actions.counts[entry]):
            value = int(actions.low[place]) + offset
            labels[first + entry * width + offset] = f"{names[place]}{equals}{value}"
    return labels
