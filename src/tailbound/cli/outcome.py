"""What a command hands back: its text, its JSON, and its exit status."""

from typing import Any, NamedTuple

STATUSES = {
    "met": 0,
    "unconstrained": 0,
    "violated": 3,
    "undecided": 4,
    "optimal": 0,
    "impossible": 3,
}


class Outcome(NamedTuple):
    text: str
    data: dict[str, Any]
    status: int = 0
