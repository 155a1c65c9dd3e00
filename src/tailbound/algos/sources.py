"""The source files of a user's method: which they are, and that Python runs them as they stand."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source, find_spec
from pathlib import Path

from tailbound.errors import InputError

_imported_as: dict[Path, bytes] = {}
"""The text that each file had when this process last ran it."""


def with_imports(path: Path, texts: dict[Path, bytes]) -> dict[Path, bytes]:
    """The file, and every one that it imports, at any depth, except from installed packages."""
    if path not in texts:
        texts[path] = path.read_bytes()
        names = list(_imported_by(texts[path]))
        if not path.with_name("__init__.py").exists():
            for name in names:
                _require_neighbour(path, name)
        for name in names:
            for file in _own_files(name):
                with_imports(file, texts)
    return texts


def _imported_by(text: bytes) -> Iterator[str]:
    with suppress(SyntaxError):  # Python will say where, if the file is ever run
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _require_neighbour(path: Path, name: str) -> None:
    """Python keeps one module for a name, so another folder's may stand in for the file's own."""
    beside = path.with_name(f"{name}.py"), path.parent / name / "__init__.py"
    for own in filter(Path.is_file, beside):
        found = (spec := find_spec(name)) and spec.origin
        if found and Path(found).resolve() != own.resolve():
            raise InputError(
                f"{path} imports {name}, and would get {found} in place of {own}. "
                "Give the two different names."
            )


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


def forget_edited(texts: dict[Path, bytes]) -> None:
    """Python would reuse a loaded module, and bytecode whose source has its old size and second."""
    if all(_imported_as.get(file) == text for file, text in texts.items()):
        return
    _imported_as.update(texts)
    for file in _imported_as:  # another method's helper may have imported an edited one
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()
    for name, module in list(sys.modules.items()):
        file = inspect.getattr_static(module, "__file__", None)
        if name != "__main__" and isinstance(file, str) and Path(file).resolve() in _imported_as:
            del sys.modules[name]
