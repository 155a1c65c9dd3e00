"""The distribution of a verdict's totals, with the limit and the tail marked."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tailbound.reports.look import BLUE, RED, add_legend, mark_limit, new_axes
from tailbound.reports.page import Chart, sentence
from tailbound.risk.constraint import Constraint, Objective
from tailbound.risk.measures import BestCVaR, Chance, CVaR, Floats, rank_weights
from tailbound.text import figure, number, percent

BINS = 40
PALE = "#9dbfe0"


def of_constraint(constraint: Constraint, totals: Floats) -> Chart:
    name, level = constraint.total.name, constraint.level
    totals = constraint.sign * np.sort(constraint.losses(totals))  # the worst last
    in_tail, tail = tail_of(constraint, totals)
    axes = new_axes(f"{name} of an episode", "share of episodes")
    _histogram(axes, totals, in_tail)
    handles: list = [Patch(color=RED, label=tail)]
    caption = sentence(constraint.in_words())
    if constraint.total.kind == "any":
        axes.set(xticks=[0, 1], xticklabels=["not raised", "raised"], xlabel=name)
    else:
        caption += f" The worst had {figure(totals[-1], level)}."
        handles.append(mark_limit(axes, level, True, f"limit, {number(level)}"))
    if not constraint.counts_episodes:
        risk = constraint.estimate(totals)
        place = {"transform": axes.get_xaxis_transform(), "clip_on": False, "zorder": 4}
        label = f"risk, {figure(risk, level)}"
        handles += axes.plot(risk, 1, "v", color=RED, markersize=8, label=label, **place)
    add_legend(axes, handles)
    return Chart(f"Distribution of {name}", caption, axes.figure)


def of_objective(objective: Objective, totals: Floats) -> Chart:
    name, value = objective.total.name, objective.estimate(totals)
    totals, axes = (
        objective.sign * np.sort(objective.sign * totals),
        new_axes(f"{name} of an episode", "share of episodes"),
    )
    in_tail, handles = np.zeros(len(totals)), list[Any]()
    if isinstance(objective.measure, CVaR | BestCVaR):
        in_tail, tail = tail_of(objective, totals)
        handles.append(Patch(color=RED, label=tail))
    _histogram(axes, totals, in_tail)
    if isinstance(objective.measure, Chance):
        handles.append(mark_limit(axes, objective.level, True, f"level, {number(objective.level)}"))
    else:
        handles.append(axes.axvline(value, color=RED, label=f"objective, {figure(value)}"))
    add_legend(axes, handles)
    caption = f"{objective.quantity} is {figure(value)}. The worst had {figure(totals[-1])}."
    return Chart(f"The objective: {name}", caption, axes.figure)


def of_return(returns: Floats) -> Chart:
    axes, mean = new_axes("return of an episode", "share of episodes"), float(returns.mean())
    _histogram(axes, returns, np.zeros(len(returns)))
    add_legend(axes, [axes.axvline(mean, color=BLUE, label=f"mean, {figure(mean)}")])
    low, high = np.quantile(returns, [0.05, 0.95], method="inverted_cdf")
    caption = f"Nine episodes in ten earned from {figure(low)} to {figure(high)}."
    if low == high:
        caption = f"At least nine episodes in ten earned {figure(low)}."
    return Chart("Distribution of return", caption, axes.figure)


def tail_of(constraint: Constraint, ordered: Floats) -> tuple[Floats, str]:
    """How much of each episode is in the tail, from 0 to 1, and that tail's name."""
    measure = constraint.measure
    if isinstance(measure, CVaR | BestCVaR):
        end = "worst" if isinstance(measure, CVaR) else "best"
        weights = rank_weights(measure, np.ones(len(ordered))) * measure.share * len(ordered)
        return weights, f"the {end} {percent(measure.share)}"
    over = 1.0 * (constraint.sign * ordered > constraint.threshold)
    where = "raised" if constraint.total.kind == "any" else "past the limit"
    return over, f"{where}, {figure(100 * over.mean(), digits=3)}%"


def _histogram(axes: Axes, totals: Floats, in_tail: Floats) -> None:
    edges = bin_edges(totals)
    shares = np.histogram(totals, edges)[0] / len(totals)
    tail = np.histogram(totals, edges, weights=in_tail)[0] / len(totals)
    centres, width = (edges[1:] + edges[:-1]) / 2, 0.88 * (edges[1] - edges[0])
    top, tallest, second = shares.max(), shares.argmax(), np.sort([0, *shares])[-2]
    if top > 6 * second > 0 and 2 * tail[tallest] < tail.sum() and len(shares) > 4:
        # One bar, usually that of no cost, would flatten the tail. It is cut, and labelled.
        share, top = f" ↑ {figure(100 * top, digits=3)}%", 2 * second
        axes.text(edges[tallest + 1], 0.88 * top, share, va="top")
        axes.set_ylim(0, top)
    least = 0.012 * top  # an outlier matters most here, so a bar is never too low to see
    shares, tail = (np.where(part > 1e-12, np.maximum(part, least), 0) for part in (shares, tail))
    for heights, colour in ((shares, PALE), (tail, RED)):
        axes.bar(centres[heights > 0], heights[heights > 0], width, color=colour)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=bool((totals % 1 == 0).all())))
    axes.margins(x=max(0.05, 2 / len(centres) ** 2))


def bin_edges(totals: Floats) -> Floats:
    """Totals that come in whole units get bins of whole units, or the bars would form a comb."""
    values = np.unique(totals)
    if len(values) == 1:
        return values[0] + np.array([-0.5, 0.5]) * (abs(values[0]) / 50 or 1)
    span, unit = values[-1] - values[0], np.diff(values).min()
    steps = (values - values[0]) / unit
    if span > 50 * BINS * unit or not np.allclose(steps, steps.round(), atol=1e-3):
        return np.linspace(values[0], values[-1], BINS + 1)
    width = unit * np.ceil(span / unit / BINS - 1e-6)
    return values[0] - unit / 2 + width * np.arange((span + unit / 2) // width + 2)
