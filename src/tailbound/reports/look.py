"""The look that every figure shares, and a figure as SVG, PNG or PDF."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from tailbound.reports.page import MARK

INK, FAINT, RULE = "#1c2430", "#5b6675", "#e3e7ec"
BLUE, RED = "#2166ac", "#c8372d"
SERIES = ("#2166ac", "#e08214", "#1b9e77", "#8e5bb5", "#8c6d31", "#35a6c9", "#d6609b", "#5b6675")
MARKS = {
    "met": ("#1a7f4b", "o"),
    "violated": (RED, "X"),
    "undecided": ("#b7791f", "D"),
    "unconstrained": (FAINT, "o"),
}
"""A colour and a shape, so that a verdict can be told without the colour."""
LIMIT: Any = {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 1.2, "zorder": 2.5}
HOLLOW: Any = {"marker": "o", "markerfacecolor": "white", "mew": 1.6, "linestyle": ""}
"""A point that is not met."""
WIDTH, HEIGHT = 4.4, 2.8

STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,  # a name with two dollar signs is still a name
    "svg.fonttype": "none",
    "svg.hashsalt": MARK,
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2bd",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.3,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.8,
    "text.color": INK,
    **dict.fromkeys(["axes.labelcolor", "xtick.color", "ytick.color"], FAINT),
}


@contextmanager
def styled() -> Iterator[None]:
    """Over matplotlib's defaults, whatever the user's own settings are."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        yield


def new_figure(height: float = HEIGHT) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def new_axes(x: str = "", y: str = "", height: float = HEIGHT, grid: Any = "y") -> Axes:
    axes = new_figure(height).subplots()
    axes.set(xlabel=short(x), ylabel=short(y, 32))
    axes.grid(axis=grid)
    return axes


def over_steps(y: str) -> Axes:
    axes = new_axes("steps of training", y)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def mark_limit(axes: Axes, level: float, vertical: bool = False, label: str = "limit") -> Any:
    draw = axes.axvline if vertical else axes.axhline
    return draw(level, label=label, **LIMIT)


def add_legend(axes: Axes, handles: Sequence[Any]) -> None:
    """Above the axes, where it covers nothing. The figure grows to make room."""
    labels = [short(handle.get_label(), 46) for handle in handles]
    columns = max(1, min(len(labels), 57 // (max(map(len, labels)) + 6)))
    if sum(len(label) + 6 for label in labels) <= 58:
        columns = len(labels)
    figure: Any = axes.figure
    figure.set_figheight(figure.get_figheight() + 0.2 * (-(-len(labels) // columns) - 1))
    figure.legend(handles, labels, loc="outside upper left", ncols=columns)


def short(text: str, length: int = 50) -> str:
    """The middle is dropped, since names that need it tend to differ at their ends."""
    text = "".join(sign if sign.isprintable() else " " for sign in text)
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


def wrapped(text: str) -> str:
    return textwrap.fill(short(text, 60), 22)


def as_svg(figure: Figure) -> str:
    """To stand inside a page, whose browser sets the text."""
    text, nothing = io.StringIO(), dict.fromkeys(["Date", "Creator", "Format", "Type"])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(text, format="svg", metadata=nothing)
    svg = text.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])  # each figure has the same ids


def as_file(figure: Figure, format: str) -> bytes:
    data = io.BytesIO()
    metadata = {"Software": MARK} if format == "png" else {"Creator": MARK, "CreationDate": None}
    figure.savefig(data, format=format, dpi=200, metadata=metadata)
    return data.getvalue()
