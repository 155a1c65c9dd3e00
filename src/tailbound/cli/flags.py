"""Flag types that several commands share."""

import json
from typing import Annotated, Any

import tyro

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


def json_object(text: str | None) -> dict[str, Any] | None:
    try:
        value = None if text is None else json.loads(text)
    except ValueError as error:
        raise InputError(
            f"""--env-kwargs is not JSON ({error}). Write it as '{{"size": 8}}'."""
        ) from None
    return value
