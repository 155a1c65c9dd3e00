"""Methods side by side: their returns, their risks, and what each limit costs them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tailbound.reports.look import (
    FAINT,
    HOLLOW,
    INK,
    LIMIT,
    MARKS,
    RED,
    add_legend,
    mark_limit,
    new_axes,
    wrapped,
)
from tailbound.reports.page import Chart
from tailbound.sweeps.summary import Row, grouped
from tailbound.text import number

Point = tuple[float, tuple[float, float] | None]
"""A mean, and a span round it."""

MOST_TICKS = 9


def returns(rows: Sequence[Row]) -> Chart:
    axes, handles = _seeds(rows, "mean return", lambda row: row.returns)
    for place, row in enumerate(rows):
        axes.plot(row.interval or [], [place + 0.24] * len(row.interval or []), color=INK)
        axes.plot(row.returns.mean(), place + 0.24, "|", color=INK, markersize=9, markeredgewidth=2)
    add_legend(axes, [*handles, Line2D([], [], color=INK, marker="|", mew=2, label="mean")])
    caption = "Each mark is a seed. The bar is a 95% bootstrap interval of their mean."
    return Chart("Return by method", caption, axes.figure)


def risks(rows: Sequence[Row], index: int) -> Chart:
    constraint = rows[0].measured[index]
    axes, handles = _seeds(rows, constraint.quantity, lambda row: row.risks(index))
    if index < len(rows[0].constraints):
        handles.append(mark_limit(axes, constraint.limit, vertical=True))
    add_legend(axes, handles)
    safer = "left" if constraint.is_ceiling else "right"
    caption = f"Every seed is shown, with the verdict of its run. Further {safer} is safer."
    return Chart("Risk by method", caption, axes.figure)


def price_of_safety(
    rows: Sequence[Row], colours: Mapping[str, str], unconstrained: Row | None
) -> Chart:
    """`rows` differ in their method, and in the limit of one quantity."""
    axes, handles = _against_limit(
        rows, colours, "mean return", lambda row: (row.returns.mean(), row.interval)
    )
    if unconstrained:
        label, level = "no limit", unconstrained.returns.mean()
        handles.append(axes.axhline(level, color=FAINT, linestyle=":", label=label))
    add_legend(axes, handles)
    caption = (
        "The mean over seeds, with its 95% interval. A hollow point is not met in every seed, so "
        "its return may have been bought by breaking the limit."
    )
    return Chart("Return against the limit", caption, axes.figure)


def risk_against_limit(rows: Sequence[Row], colours: Mapping[str, str]) -> Chart:
    def measured(row: Row) -> Point:
        return row.risks(0).mean(), (row.risks(0).min(), row.risks(0).max())

    constraint, ends = rows[0].constraints[0], [min(map(_limit, rows)), max(map(_limit, rows))]
    axes, handles = _against_limit(rows, colours, constraint.quantity, measured)
    axes.plot(ends, ends, alpha=0)  # so that the limit is in view
    axes.set(xlim=(sides := axes.get_xlim()), ylim=axes.get_ylim())
    edge = axes.get_ylim()[constraint.is_ceiling]
    beyond = np.minimum(sides, edge) if constraint.is_ceiling else np.maximum(sides, edge)
    axes.fill_between(sides, beyond, edge, color=RED, alpha=0.06, linewidth=0)
    add_legend(axes, [*handles, *axes.plot(sides, sides, label="limit", **LIMIT)])
    caption = "The mean over seeds, from the lowest to the highest. The shade is past the limit."
    return Chart("Risk against the limit", caption, axes.figure)


def _against_limit(
    rows: Sequence[Row], colours: Mapping[str, str], label: str, point: Callable[[Row], Point]
) -> tuple[Axes, list[Any]]:
    axes, handles = new_axes(f"limit on {rows[0].constraints[0].quantity}", label), []
    for method, own in grouped(sorted(rows, key=_limit), lambda row: row.method).items():
        colour, limits, points = colours[method], list(map(_limit, own)), list(map(point, own))
        handles += axes.plot(limits, [mean for mean, _ in points], color=colour, label=method)
        for row, limit, (mean, span) in zip(own, limits, points, strict=True):
            axes.vlines(limit, *(span or (mean, mean)), colour, linewidth=1.2)
            style = HOLLOW | ({"markerfacecolor": colour} if row.all_met else {})
            axes.plot(limit, mean, color=colour, zorder=3, **style)
    if not all(row.all_met for row in rows):
        handles.append(Line2D([], [], color=FAINT, label="not met", **HOLLOW))
    limits = sorted(set(map(_limit, rows)))
    if len(limits) <= MOST_TICKS and (np.diff(limits) > 0.07 * np.ptp(limits)).all():
        axes.set_xticks(limits, list(map(number, limits)))
    return axes, handles


def _limit(row: Row) -> float:
    return row.constraints[0].limit


def _seeds(
    rows: Sequence[Row], label: str, values: Callable[[Row], np.ndarray]
) -> tuple[Axes, list[Line2D]]:
    names = [wrapped(row.method) for row in rows]
    pitch = max(0.48, 0.19 * max(name.count("\n") + 1 for name in names))
    axes = new_axes(label, height=1.05 + pitch * len(rows), grid="x")
    handles = {}
    for place, row in enumerate(rows):
        statuses = np.array([result.status for result in row.finished])
        # Seeds often tie, and must not hide each other.
        spread = np.linspace(-0.28, 0.04, len(statuses)) if len(statuses) > 1 else np.zeros(1)
        heights = place + spread
        for status in dict.fromkeys(statuses.tolist()):
            (colour, marker), these = MARKS[status], statuses == status
            style = {"color": colour, "markeredgecolor": "white", "mew": 0.5, "markersize": 7}
            name = "a seed" if status == "unconstrained" else status
            (handles[status],) = axes.plot(
                values(row)[these], heights[these], marker, label=name, zorder=3, **style
            )
    axes.set_yticks(range(len(rows)), names, color=INK)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return axes, [handles[status] for status in MARKS if status in handles]
