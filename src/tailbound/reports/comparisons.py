"""Methods side by side: their returns, their risks, and what each limit costs them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tailbound.reports.look import (
    FAINT,
    HOLLOW,
    INK,
    MARKS,
    add_legend,
    mark_limit,
    new_axes,
    wrapped,
)
from tailbound.reports.page import Chart
from tailbound.risk.constraint import number
from tailbound.sweeps.summary import Row, grouped

MOST_TICKS = 9


def returns(rows: Sequence[Row]) -> Chart:
    axes, handles = _seeds(rows, "mean return", lambda row: row.returns)
    for place, row in enumerate(rows):
        axes.plot(row.interval or [], [place + 0.2] * len(row.interval or []), color=INK)
        axes.plot(row.returns.mean(), place + 0.2, "|", color=INK, markersize=9, markeredgewidth=2)
    add_legend(axes, [*handles, Line2D([], [], color=INK, marker="|", mew=2, label="mean")])
    caption = "Each mark is a seed. The bar is a 95% bootstrap interval of their mean."
    return Chart("Return by method", caption, axes.figure)


def risks(rows: Sequence[Row], index: int) -> Chart:
    constraint = rows[0].measured[index]
    axes, handles = _seeds(rows, constraint.quantity, lambda row: row.risks(index))
    if rows[0].constraints:
        handles.append(mark_limit(axes, constraint.limit, vertical=True))
    add_legend(axes, handles)
    safer = "left" if constraint.is_ceiling else "right"
    caption = f"Every seed is shown, with the verdict of its run. Further {safer} is safer."
    return Chart("Risk by method", caption, axes.figure)


def price_of_safety(
    rows: Sequence[Row], colours: Mapping[str, str], unconstrained: Row | None
) -> Chart:
    """`rows` differ in their method, and in the limit of one quantity."""
    axes = new_axes(f"limit on {rows[0].constraints[0].quantity}", "mean return")
    handles = []
    for method, own in grouped(sorted(rows, key=_limit), lambda row: row.method).items():
        colour, means = colours[method], [row.returns.mean() for row in own]
        handles += axes.plot(list(map(_limit, own)), means, color=colour, label=method)
        for row, mean in zip(own, means, strict=True):
            face = colour if row.all_met else "white"
            axes.vlines(_limit(row), *(row.interval or (mean, mean)), colour, linewidth=1.2)
            axes.plot(_limit(row), mean, "o", color=colour, markerfacecolor=face, mew=1.6, zorder=3)
    if unconstrained:
        label, level = "no limit", unconstrained.returns.mean()
        handles.append(axes.axhline(level, color=FAINT, linestyle=":", label=label))
    if not all(row.all_met for row in rows):
        handles.append(Line2D([], [], color=FAINT, label="not met", **HOLLOW))
    limits = sorted(set(map(_limit, rows)))
    if len(limits) <= MOST_TICKS and np.diff(limits).min() > 0.07 * np.ptp(limits):
        axes.set_xticks(limits, list(map(number, limits)))
    add_legend(axes, handles)
    caption = (
        "The mean over seeds, with its 95% interval. A hollow point is not met in every seed, so "
        "its return may have been bought by breaking the limit."
    )
    return Chart("Return against the limit", caption, axes.figure)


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
        heights = (
            place
            - 0.12
            + (np.linspace(-0.16, 0.16, len(statuses)) if statuses[1:].size else 0.1 + np.zeros(1))
        )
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
    axes.xaxis.set_major_locator(MaxNLocator(5))
    return axes, [handles[status] for status in MARKS if status in handles]
