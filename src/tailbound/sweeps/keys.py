"""The keys of a sweep file, and the values that each may have."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tailbound import algos
from tailbound.errors import InputError, did_you_mean, require
from tailbound.runs.spec import KINDS, SIZES, Role, arguments
from tailbound.sweeps.cell import ARGUMENTS, CONDUCT
from tailbound.user_file import split_name

Axes = dict[str, list[Any]]
"""Each argument's values, under its name in `train`."""

PLURALS = {"envs": "env", "algos": "algo", "constraints": "constraint", "seeds": "seed"}
LAUNCHERS = {
    "ray": ("num_cpus", "num_gpus", "memory", "resources"),
    "slurm": (
        *("cluster", "time", "partition", "account", "qos", "mem", "cpus_per_task", "gres"),
        *("gpus_per_node", "constraint", "exclude", "nodelist", "setup", "additional_parameters"),
    ),
}
KINDS_IN_WORDS = {
    str: "text in quotes",
    dict: "a table, as in { size = 8 }",
    bool: "true or false",
    list: "[low, high]",
    int: "a whole number",
}
MISPLACED = {
    **dict.fromkeys(
        [*arguments(Role.OUTPUT), "on"], "is for the command, not the file. Remove it."
    ),
    **dict.fromkeys(["block", *LAUNCHERS], "belongs at the top level of the file."),
    "variants": "cannot stand inside a variant.",
}


class Block(NamedTuple):
    axes: Axes
    variants: dict[str, Axes]


def own_methods(contents: Any) -> Iterator[str]:
    """Each method that is named by its file, anywhere in the contents."""
    if isinstance(contents, list):
        yield from (name for item in contents for name in own_methods(item))
    elif isinstance(contents, dict):
        variants = contents.get("variants")
        variants = variants if isinstance(variants, dict) else {}
        named = [*_listed(contents.get("algo")), *_listed(contents.get("algos")), *variants]
        yield from (name for name in named if isinstance(name, str) and split_name(name))
        yield from own_methods([contents.get("block"), *variants.values()])


def block(table: Mapping[str, Any], settings: Sequence[str]) -> Block:
    """`settings` are those of every method that may be named."""
    variants = table.get("variants", {})
    if not (isinstance(variants, dict) and all(isinstance(v, dict) for v in variants.values())):
        raise InputError("begin each variant with a line such as [variants.my-label].")
    axes = _axes({key: value for key, value in table.items() if key != "variants"}, settings)
    if "algo" in axes:
        axes["algo"] = list(map(_label, axes["algo"]))
    return Block(
        axes, {_label(label): _variant(label, own, settings) for label, own in variants.items()}
    )


def launcher(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"begin the options of {name} with a line that reads [{name}].")
    for key in table:
        _require_known(
            key, LAUNCHERS[name], f" under [{name}], which takes {', '.join(LAUNCHERS[name])}"
        )
    for key in ("time", "cpus_per_task", "gpus_per_node", "memory"):
        require(key + " (minutes)" * (key == "time"), table.get(key), 1, whole=True)
    for key in ("num_cpus", "num_gpus"):
        require(key, table.get(key), 0)
    for key in ("resources", "additional_parameters"):
        if not isinstance(table.get(key, {}), dict):
            raise InputError(f"{key} must be a table, as in {{ name = 1 }}, not {table[key]!r}.")
    if table.get("cluster", "slurm") not in ("slurm", "local"):
        raise InputError(f"cluster must be 'slurm' or 'local', not {table['cluster']!r}.")
    return table | ({"setup": _listed(table["setup"])} if "setup" in table else {})


def _label(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise InputError(f"{text!r} cannot name a method. Use one line of visible text.")
    return unicodedata.normalize("NFC", text)


def _variant(label: str, table: Mapping[str, Any], settings: Sequence[str]) -> Axes:
    try:
        axes = _axes(table, settings)
    except InputError as error:
        raise InputError(f"variant {label!r}: {error}") from None
    if stray := {"env", "constraint", "seed"} & set(axes):
        raise InputError(
            f"{min(stray)}s stands inside the variant {label!r}. Move it above the variant's "
            "heading: in TOML, every key under a heading belongs to it."
        )
    if len(axes.get("algo", [label] if label in algos.METHODS or split_name(label) else [])) != 1:
        raise InputError(f'the variant {label!r} needs one method, as in algo = "ppo-lag".')
    return axes


def _axes(table: Mapping[str, Any], settings: Sequence[str]) -> Axes:
    known = [*PLURALS, *PLURALS.values(), *ARGUMENTS, *CONDUCT, *settings]
    axes: Axes = {}
    for written, value in table.items():
        key = written.replace("-", "_")  # as a flag is spelled
        key = "randomise" if key == "randomize" else key
        if key in MISPLACED:
            raise InputError(f"{written} {MISPLACED[key]}")
        _require_known(key, [*known, *MISPLACED])
        if (name := PLURALS.get(key, key)) in axes:
            raise InputError(f"{name} is given twice, once as {written}. Keep one.")
        axes[name] = [_value(name, item) for item in _values(key, value)]
    return axes


def _require_known(key: str, known: Collection[str], where: str = "") -> None:
    if key not in known:
        raise InputError(f"unknown key {key!r}{where}.{did_you_mean(key, known, cutoff=0.3)}")


def _values(key: str, value: Any) -> list[Any]:
    """A list is an axis, except where `train` itself takes one."""
    if value == []:
        raise InputError(f"{key} is an empty list, so nothing would run. Fill it, or remove it.")
    if key == "constraint" and len(_listed(value)) > 1:
        raise InputError(
            "constraint has a list. For a run under each, write constraints = [a, b]; "
            "for runs under all at once, write constraints = [[a, b]]."
        )
    if key == "seeds" and not isinstance(value, list):
        raise InputError("seeds takes the seeds themselves, and not a count: seeds = [0, 1, 2].")
    if key in CONDUCT and isinstance(value, list):
        raise InputError(f"{key} takes one value, since it does not change a run's result.")
    return [value] if KINDS.get(key) is list else _listed(value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _value(name: str, value: Any) -> Any:
    if name in SIZES and isinstance(value, float) and value.is_integer():
        return int(value)  # as in steps = 1e6
    if name == "constraint" and not all(isinstance(text, str) for text in _listed(value)):
        raise InputError(f'a constraint is text, such as "cvar(cost, 0.9) <= 8", not {value!r}.')
    if not isinstance(value, KINDS.get(name, object)):
        raise InputError(f"{name} must be {KINDS_IN_WORDS[KINDS[name]]}, not {value!r}.")
    return value
