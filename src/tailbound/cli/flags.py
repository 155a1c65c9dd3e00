"""Flag types that several commands share."""

import json
import re
from typing import Annotated, Any

import tyro

from tailbound.envs.worlds import canonical
from tailbound.errors import InputError


def _count(words: list[str]) -> int:
    try:
        if (value := float(words[0].replace("_", ""))).is_integer():
            return int(value)
    except ValueError:
        pass
    raise ValueError(f"expected a whole number, such as 200000 or 2e5, not {words[0]!r}")


_COUNT = tyro.constructors.PrimitiveConstructorSpec(
    nargs=1,
    metavar="N",
    instance_from_str=_count,
    is_instance=lambda value: value is None or isinstance(value, int),
    str_from_instance=lambda value: ["automatic" if value is None else str(value)],
)
Count = Annotated[int | None, _COUNT]
Constraints = Annotated[tyro.conf.UseAppendAction[tuple[str, ...]], tyro.conf.arg(metavar="TEXT")]
Env = Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="ENV")]
Json = Annotated[str | None, tyro.conf.arg(metavar="JSON")]
Python = Annotated[str | None, tyro.conf.arg(metavar="PYTHON")]
Text = Annotated[str | None, tyro.conf.arg(metavar="TEXT")]
Controller = Annotated[str | None, tyro.conf.arg(metavar="POLICY")]
Ranges = Annotated[
    tyro.conf.UseAppendAction[tuple[str, ...]],
    tyro.conf.arg(metavar="NAME=LOW:HIGH", aliases=["--randomize"]),
]
Levels = Annotated[tuple[str, ...], tyro.conf.arg(metavar="X [X ...]")]
Bounds = Annotated[tuple[str, str] | None, tyro.conf.arg(metavar="LOW HIGH")]


def json_object(text: str | None, flag: str = "--env-kwargs") -> dict[str, Any] | None:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise InputError(
            f"""{flag} is not JSON ({error}). Write it as '{{"size": 8}}'."""
        ) from None


def numbers(words: tuple[str, ...]) -> list[float] | None:
    """Apart by spaces, or by commas where those cannot be decimal ones."""
    text = " ".join(words).strip("[] ")
    parts = text.replace(",", " ").split()
    try:
        if "." not in text and re.search(r"\b0,\d|\d,\d+ ", text):
            raise ValueError
        return list(map(float, parts)) or None
    except ValueError:
        raise InputError(
            f"--levels takes numbers with decimal points, as in 0 0.1 0.2, not {text!r}."
        ) from None


def bounds(texts: tuple[str, str] | None) -> tuple[Any, Any] | None:
    def end(text: str) -> Any:
        return json.loads(text) if text.lstrip().startswith("[") else float(text)

    try:
        return None if texts is None else (end(texts[0]), end(texts[1]))
    except ValueError:
        raise InputError(
            f"--action-bounds takes two numbers, or lists as in 0 '[40, 20]', not {texts}."
        ) from None


def ranges(words: tuple[str, ...]) -> dict[str, Any] | None:
    """From words such as `mass=0.5:1.5`, or `none`."""
    found = {}
    for word in (word for word in words if word.strip().lower() != "none"):
        name, _, ends = word.replace("−", "-").partition("=")
        try:
            low, high = re.split(r":|\.\.", ends)
            pair = [int(x) if re.fullmatch(r"\s*[-+]?\d+\s*", x) else float(x) for x in (low, high)]
        except ValueError:
            raise InputError(
                f"--randomise takes NAME=LOW:HIGH with decimal points, as in mass=0.5:1.5, not "
                f"{word!r}. Give the flag once for each name."
            ) from None
        if canonical(name) in found:
            raise InputError(f"--randomise has two ranges of {name}. Keep one.")
        found[canonical(name)] = pair
    return found if words else None
