"""How return, risk and multiplier moved in training: of one run, or of several methods."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from tailbound.reports.look import BLUE, FAINT, SERIES, add_legend, mark_limit, over_steps
from tailbound.reports.page import Chart
from tailbound.risk.constraint import MEAN_RETURN, Constraint, Objective

Metrics = Sequence[Mapping[str, float]]

MOST_POINTS = 400
EXPLORING = "Training episodes include exploration, so they differ from the verdict's."


def of_run(
    metrics: Metrics, constraints: Sequence[Constraint], objective: Objective = MEAN_RETURN
) -> list[Chart]:
    if not metrics:
        return []
    axes = over_steps("mean return")
    _plot(axes, [metrics], "return", BLUE)
    charts = [Chart("Return", EXPLORING, axes.figure)]
    if objective != MEAN_RETURN:
        _plot(axes := over_steps(objective.quantity), [metrics], objective.quantity, BLUE)
        charts.insert(0, Chart(f"Objective: {objective.quantity}", EXPLORING, axes.figure))
    for constraint in constraints:
        axes, aim = over_steps(constraint.quantity), f"aim of {constraint}"
        handles = [_plot(axes, [metrics], constraint.quantity, BLUE, "risk")]
        handles.append(mark_limit(axes, constraint.limit))
        caption = "Measured on the latest training episodes."
        if aim in metrics[0] and not constraint.counts_episodes:
            aims = [{**row, aim: constraint.sign * row[aim]} for row in metrics]
            handles.append(_plot(axes, [aims], aim, SERIES[1], "aim"))
            caption += " Training may aim inside the limit, so that the verdict will pass."
        add_legend(axes, handles)
        charts.append(Chart(f"Risk: {constraint.quantity}", caption, axes.figure))
    for name in (name for name in metrics[0] if name.startswith("multiplier of ")):
        axes = over_steps("multiplier")
        _plot(axes, [metrics], name, FAINT)
        axes.set_ylim(bottom=0)
        caption = (
            f"The weight of {name.removeprefix('multiplier of ')} against the objective. It rises "
            "while the limit is broken, and falls while there is slack."
        )
        charts.append(Chart("Multiplier", caption, axes.figure))
    return charts


def of_methods(
    runs: Mapping[str, Sequence[Metrics]],
    colours: Mapping[str, str],
    constraints: Sequence[Constraint],
) -> list[Chart]:
    runs = {method: kept for method, seeds in runs.items() if (kept := list(filter(None, seeds)))}
    charts = []
    for constraint in [None, *constraints] if runs else ():
        column = constraint.quantity if constraint else "return"
        axes = over_steps(column)
        handles = [_plot(axes, seeds, column, colours[name], name) for name, seeds in runs.items()]
        add_legend(axes, [*handles, mark_limit(axes, constraint.limit)] if constraint else handles)
        caption = "The mean over seeds, in a band from the lowest seed to the highest."
        title = f"{'Risk' if constraint else 'Return'} in training"
        charts.append(Chart(title, caption, axes.figure))
    return charts


def _plot(
    axes: Axes, seeds: Sequence[Metrics], column: str, colour: str, label: str = ""
) -> object:
    steps = np.array([row["steps"] for row in max(seeds, key=lambda rows: rows[-1]["steps"])])
    values = np.ma.masked_invalid([_resampled(rows, column, steps) for rows in seeds])
    size = -(-len(steps) // MOST_POINTS)

    def thinned(series: np.ndarray) -> np.ndarray:
        spare = len(steps) % size  # from the start, since the end matters more
        return series[spare:].reshape(-1, size).mean(axis=1)

    if len(seeds) > 1:
        band = thinned(values.min(axis=0)), thinned(values.max(axis=0))
        axes.fill_between(thinned(steps), *band, color=colour, alpha=0.16, linewidth=0)
    marker = "o" if len(steps) < 12 else None
    mean = thinned(values.mean(axis=0))
    (line,) = axes.plot(thinned(steps), mean, color=colour, label=label, marker=marker, ms=3)
    axes.set_xlim(0, max(steps[-1] * 1.02, axes.get_xlim()[1]))
    return line


def _resampled(rows: Metrics, column: str, steps: np.ndarray) -> np.ndarray:
    own, values = np.array([(row["steps"], row.get(column, np.nan)) for row in rows]).T
    return np.interp(steps, own, values, left=np.nan, right=np.nan)
