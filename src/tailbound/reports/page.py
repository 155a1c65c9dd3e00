"""What a page holds, as plain data. `page.html` lays it out, and escapes all of its text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

MARK = "made by tailbound report"
"""Every file that a report writes has this. A file without it is never replaced."""


class Chart(NamedTuple):
    title: str
    caption: str
    figure: Any


class Figure(NamedTuple):
    """A headline number."""

    label: str
    value: str
    detail: str = ""


class Statement(NamedTuple):
    """A paragraph under a badge."""

    status: str
    heading: str
    text: str = ""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    """The columns that hold them."""
    statuses: Sequence[str] = ()
    """One for each row, which colours its last cell."""


class Section(NamedTuple):
    title: str
    text: str = ""
    table: Table | None = None
    charts: Sequence[Chart] = ()
    folded: bool = False
    subject: str = ""
    """With a chart's title, it names the saved figure."""


class Page(NamedTuple):
    title: str
    subtitle: str
    statements: Sequence[Statement]
    figures: Sequence[Figure]
    sections: Sequence[Section]
    footnote: str = ""


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
