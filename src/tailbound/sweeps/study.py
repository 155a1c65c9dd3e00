"""A sweep file: its blocks, and the runs that they multiply out to."""

import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from tailbound import algos
from tailbound.envs import tasks
from tailbound.errors import InputError
from tailbound.risk.grammar import parse_all
from tailbound.runs.spec import DEFAULTS
from tailbound.sizes import RUNS, SWEEP_FILE_BYTES, require_at_most, require_sizes
from tailbound.sweeps import keys
from tailbound.sweeps.cell import CODE, CONDUCT, Cell, Group
from tailbound.sweeps.keys import Axes, Block

EXAMPLE = 'envs = ["gamble"]'
UNSAID = DEFAULTS | {"env_kwargs": {}}
"""Each of these asks for the same run as leaving its key out."""


class Study(NamedTuple):
    cells: list[Cell]
    base: Path
    """Where runs start, and so what paths in the file are relative to."""
    launchers: Mapping[str, Mapping[str, Any]]
    """The tables `ray` and `slurm`."""


def read(source: Any) -> Study:
    """`source` is a TOML file, or a mapping with the same contents."""
    if isinstance(source, Mapping):
        with _within("the sweep"):
            return _study(source, Path.cwd())
    path = Path(source).expanduser()
    with _within(str(path)):
        contents, base = _toml(path), path.absolute().parent
        with chdir(base):  # where the file of a user's method is looked for
            return _study(contents, base)


def _toml(path: Path) -> dict[str, Any]:
    try:
        require_at_most(SWEEP_FILE_BYTES, path.stat().st_size, "bytes", "Is this the sweep file?")
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}). Give a TOML file.") from None
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"this is not TOML: {error}. Write each key once, with straight quotes round text, "
            f"as in {EXAMPLE}."
        ) from None


def _study(given: Mapping[str, Any], base: Path) -> Study:
    try:
        contents = json.loads(json.dumps(given, default=_plain))
    except TypeError as error:
        raise InputError(
            f"{error}. Each run has a process of its own, so give only text, numbers, lists and "
            "tables; name an environment as file.py:name."
        ) from None
    launchers = {name: keys.launcher(name, contents.pop(name, {})) for name in keys.LAUNCHERS}
    blocks = _blocks(contents)
    count = sum(_count(block) for block in blocks.values())
    require_at_most(RUNS, count, "runs", "Shorten a list, or split the sweep.")
    cells: dict[str, Cell] = {}
    for place, block in blocks.items():
        with _within(place):
            for cell in _cells(block):
                _add(cells, cell)
    _require_every_variant_run(list(blocks.values()))
    return Study(list(cells.values()), base, launchers)


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, range) or hasattr(value, "tolist"):
        return list(value) if isinstance(value, range) else value.tolist()
    raise TypeError(f"a sweep cannot hold {value!r}")


def _blocks(contents: dict[str, Any]) -> dict[str, Block]:
    """The blocks by their place in the file. What stands above them is the default of each."""
    settings = algos.setting_names(keys.own_methods(contents))
    tables = contents.pop("block", None)
    top = keys.block(contents, settings)
    if tables is None:
        return {"": top}
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise InputError("begin each block with a line that reads [[block]].")
    blocks, replaced = {}, set(top.axes)
    for number, table in enumerate(tables, 1):
        with _within(place := f"block {number}"):
            own = keys.block(table, settings)
        replaced &= set(own.axes)
        blocks[place] = Block(top.axes | own.axes, top.variants | own.variants)
    if "env" in replaced:
        raise InputError(
            "the envs at the top would never run: keys above the first [[block]] are only "
            "defaults, and every block has its own envs. Put them in a [[block]] too."
        )
    return blocks


def _labels(block: Block) -> list[str]:
    return block.axes.get("algo") or list(block.variants) or [algos.TailPPO.name]


def _require_every_variant_run(blocks: list[Block]) -> None:
    defined = {label for block in blocks for label in block.variants}
    if idle := defined - {label for block in blocks for label in _labels(block)}:
        raise InputError(f"the variant {min(idle)!r} is never run. Add it to algos, or remove it.")


def _axes_of(block: Block, label: str) -> Axes:
    return {"seed": [0], **block.axes, "algo": [label], **block.variants.get(label, {})}


def _count(block: Block) -> int:
    return sum(math.prod(map(len, _axes_of(block, label).values())) for label in _labels(block))


def _cells(block: Block) -> Iterator[Cell]:
    for label in _labels(block):
        axes = _axes_of(block, label)
        if "env" not in axes:
            raise InputError(f"there are no envs. Name some, as in {EXAMPLE}.")
        if label not in block.variants:
            algos.resolve(label, also=block.variants)
        seeds = axes.pop("seed")
        for seed in seeds:
            require_sizes(seed)
        for values in product(*axes.values()):
            group = _group(label, dict(zip(axes, values, strict=True)))
            folder = group.folder
            yield from (Cell(group, seed, f"{folder}/seed-{seed}") for seed in seeds)


def _group(label: str, values: dict[str, Any]) -> Group:
    env, algo, written = values.pop("env"), values.pop("algo"), values.pop("constraint", None)
    if written is None:
        written = tasks.load(env).constraint if env in tasks.NAMES else "none"
    constraints = _parsed(written if isinstance(written, str) else tuple(written))
    conduct = {name: values.pop(name) for name in CONDUCT if name in values}
    require_sizes(workers=conduct.get("workers"))
    options = {name: value for name, value in values.items() if value != UNSAID.get(name)}
    if digest := algos.resolve(algo).code_digest:
        options[CODE] = digest
    group = Group(env, tuple(map(str, constraints)), label, algo, options, conduct)
    with _within(f"{label} on {env}"):
        group.spec(callback=None).algo.trains_for(constraints)
    return group


_parsed = cache(parse_all)


def _add(cells: dict[str, Cell], cell: Cell) -> None:
    """A run that is asked for twice is run once."""
    first = cells.setdefault(cell.folder.casefold(), cell)  # some file systems ignore case
    if first.group is not cell.group and first.group[:-1] != cell.group[:-1]:
        raise InputError(
            f"two different runs would share the folder {cell.folder}. Give one another label."
        )


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None
