"""Numbers and tables as people read them."""

from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
from rich.cells import cell_len

Say = Callable[[str], None]
"""Takes a line of progress."""


def number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def percent(share: float) -> str:
    return f"{(Decimal(repr(share)) * 100).normalize():f}%"


def figure(value: float, limit: float | None = None, digits: int = 4) -> str:
    """A few digits, or as many as it takes to show which side of the limit the value is on."""
    for shown in range(digits, 18):
        rounded = float(f"{value:.{shown}g}")
        if limit is None or np.sign(rounded - limit) == np.sign(value - limit):
            return number(rounded)
    return number(value)


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int]) -> list[str]:
    """As columns for a terminal: to the right, except those of `left`."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lefts = {index % len(widths) for index in left}

    def padded(index: int, cell: str) -> str:
        pad = " " * (widths[index] - cell_len(cell))
        return cell + pad if index in lefts else pad + cell

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
