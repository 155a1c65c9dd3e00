"""One run of a sweep, and the name of its folder."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

from tailbound import algos
from tailbound.errors import InputError
from tailbound.runs.spec import Role, RunSpec, arguments
from tailbound.text import number
from tailbound.user_file import function_named

ARGUMENTS = arguments(Role.TASK, Role.START, Role.TRAINING, Role.CODE)
CONDUCT = arguments(Role.CONDUCT)
CODE = "code_digest"
"""A user's method has this among its options, so that an edit to its files gives new runs."""
LONGEST_NAME = 80
SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "%": "pct"}


class Group(NamedTuple):
    """All that the seeds of one row of the table share. It holds only what JSON can."""

    env: str
    constraints: tuple[str, ...]
    label: str
    algo: str
    options: Mapping[str, Any]
    """The given `ARGUMENTS`, the method's settings, and `CODE`."""
    conduct: Mapping[str, Any]

    def spec(self, **given: Any) -> RunSpec:
        """`given` are further arguments of `train`. `callback=None` leaves that file unread."""
        settings = {name: value for name, value in self.options.items() if name not in ARGUMENTS}
        digest = settings.pop(CODE, None)
        method = algos.configured(self.algo, settings)
        if method.code_digest != digest:
            raise InputError(f"{self.algo} was edited during the sweep. Run the sweep again.")
        given = {name: value for name, value in self.options.items() if name in ARGUMENTS} | given
        given["callback"] = function_named(given.get("callback"))
        return RunSpec(self.env, self.constraints or "none", method, **given)

    @property
    def folder(self) -> str:
        """task/constraints/method, and a function of this group alone.

        So a sweep can grow without moving a run, and an edited run never meets a stale result.
        """
        limits = "+".join(map(_constraint_name, self.constraints)) or "unconstrained"
        options = {"algo": self.algo} if self.label != self.algo else {}
        options |= dict(sorted(self.options.items()))
        pairs = (f"{name}={as_text(value)}" for name, value in options.items())
        return "/".join(map(_safe, (self.env, limits, ",".join([self.label, *pairs]))))


class Cell(NamedTuple):
    group: Group
    seed: int
    folder: str
    """It is relative to the sweep's folder."""


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return number(value)
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )


def _constraint_name(text: str) -> str:
    spelled = re.sub("|".join(SIGNS), lambda sign: SIGNS[sign[0]], text)
    return re.sub(r"[(), =]+", "-", spelled)


def _safe(text: str) -> str:
    """The text itself if any file system takes it; else what is readable of it, and a digest."""
    text = unicodedata.normalize("NFC", text)
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    readable = re.sub(r"[^\w.,=+-]+", "-", plain).replace("=-", "=").replace("-,", ",")
    readable = readable[:LONGEST_NAME].strip("-.,=+")
    if text and readable == text:
        return text
    return f"{readable}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
