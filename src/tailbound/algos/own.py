"""A user's method, named as `path/to/file.py:Name`."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import cache_from_source, find_spec
from numbers import Real
from pathlib import Path
from typing import Any

from tailbound.algos.method import Method
from tailbound.envs.user_file import defined_in, require_file, see_neighbours
from tailbound.errors import InputError

GUIDE = "docs/own-method.md has an example."

RESERVED = (
    *("env", "envs", "algo", "algos", "constraint", "constraints", "seed", "seeds", "steps", "out"),
    *("env_kwargs", "eval_env", "eval_env_kwargs", "init", "horizon", "num_envs", "workers"),
    *("repeat", "episodes", "action_bounds", "deterministic", "resume", "callback", "tensorboard"),
    *("quiet", "json", "help", "on", "block", "variants", "ray", "slurm", "name", "code_digest"),
)
"""The other flags of `train`, and the other keys of a sweep."""

_loaded: dict[tuple[Path, str], type[Method]] = {}
_imported_as: dict[Path, bytes] = {}
"""The text that each file had when this process last ran it."""


def load(path: Path, name: str) -> type[Method]:
    """The class as its files now define it, with their digest, which names its runs."""
    require_file(path)
    see_neighbours(path)
    path = path.resolve()
    texts = _with_imports(path, {})
    digest = hashlib.sha256(b"\0".join(texts.values())).hexdigest()[:12]
    if (known := _loaded.get((path, name))) is None or known.code_digest != digest:
        _forget_edited(texts)
        kind = defined_in(path, name)
        require_method(kind, f"{path.name}:{name}")
        # A subclass, so that a class which the file merely imports is left as it was.
        own = {"name": f"{path.name}:{name}", "code_digest": digest, "__module__": kind.__module__}
        _loaded[path, name] = dataclass(frozen=True)(type(name, (kind,), own))
    return _loaded[path, name]


def require_method(kind: Any, name: str) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise InputError(f"{name} must be a class that derives from tailbound.Method. {GUIDE}")
    if inspect.isabstract(kind):
        missing = ", ".join(sorted(kind.__abstractmethods__))
        raise InputError(f"{name} must define {missing}. {GUIDE}")
    parameters = getattr(kind, "__dataclass_params__", None)
    undeclared = "__dataclass_params__" not in vars(kind) and any(
        "ClassVar" not in str(hint) for hint in inspect.get_annotations(kind).values()
    )
    if parameters is None or not parameters.frozen or undeclared:
        raise InputError(f"Put @dataclass(frozen=True) above {name}. {GUIDE}")


def require_settings(name: str, settings: Sequence[tuple[str, Any]]) -> None:
    """Each becomes a flag and a key of a sweep, and is saved as JSON."""
    counts = Counter([*RESERVED, *(setting for setting, _ in settings)])
    for setting, value in settings:
        if counts[setting] > 1:
            raise InputError(f"{name} has a setting {setting}, and that name is taken. Rename it.")
        if not isinstance(value, Real | str | None):
            raise InputError(
                f"The setting {setting} of {name} must be a number, text, a truth value, None, or "
                f"a dataclass of those, not {value!r}."
            )


def _with_imports(path: Path, texts: dict[Path, bytes]) -> dict[Path, bytes]:
    """The file, and every one that it imports, at any depth, except from installed packages."""
    if path not in texts:
        texts[path] = path.read_bytes()
        for name in _imported_by(texts[path]):
            for file in _own_files(name):
                _with_imports(file, texts)
    return texts


def _imported_by(text: bytes) -> Iterator[str]:
    with suppress(SyntaxError):  # Python will say where, if the file is ever run
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _own_files(name: str) -> list[Path]:
    """A package counts whole, which covers its relative imports."""
    if name in ("tailbound", "__main__") or (spec := find_spec(name)) is None:
        return []
    places = [Path(p).resolve() for p in spec.submodule_search_locations or [spec.origin or ""]]
    files = (
        file
        for place in places
        if not _is_installed(place)
        for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])
    )
    return [file for file in files if file.suffix == ".py"]


def _is_installed(place: Path) -> bool:
    standard = place.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    return standard or bool({"site-packages", "dist-packages"} & set(place.parts))


def _forget_edited(texts: dict[Path, bytes]) -> None:
    """Python would reuse a loaded module, and bytecode whose source has its old size and second."""
    if all(_imported_as.get(file) == text for file, text in texts.items()):
        return
    for file in texts:
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()
    for name, module in list(sys.modules.items()):
        file = inspect.getattr_static(module, "__file__", None)
        if name != "__main__" and isinstance(file, str) and Path(file).resolve() in texts:
            del sys.modules[name]
    _imported_as.update(texts)
