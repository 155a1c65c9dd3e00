"""Importing the file of a `path/to/file.py:name`."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from tailbound.errors import InputError
from tailbound.guard import Guard

MOVED_TO: dict[str, str] = {}
"""By module, the working folder that importing it led to. Its environments start there."""


def split_name(text: str) -> tuple[Path, str] | None:
    """The two parts of `path/to/file.py:name`, if the text has that form."""
    file, _, name = text.rpartition(":")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def function_named(text: str | None) -> Any:
    if text is None:
        return None
    if not ((parts := split_name(text)) and callable(function := defined_in(*parts))):
        raise InputError(f"Name a function as path/to/file.py:name, not {text!r}.")
    return function


def defined_in(path: Path, name: str) -> Any:
    module = import_file(path)
    if not hasattr(module, name):
        names = ", ".join(name for name in vars(module) if not name.startswith("_"))
        raise InputError(f"{path} defines no {name!r}. Name one of: {names}.")
    return getattr(module, name)


def module_name(path: Path) -> str:
    return f"tailbound_env_{path.stem.replace('.', '_')}"


def import_file(path: Path) -> ModuleType:
    """Run it anew, under a name by which a worker that has done the same finds its classes."""
    name = module_name(path)
    spec = importlib.util.spec_from_file_location(name, path.absolute())
    MOVED_TO.pop(name, None)
    require_file(path)
    see_neighbours(path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with importing(name, str(path)):
        spec.loader.exec_module(module)
    return module


@contextmanager
def importing(module: str, shown: str) -> Iterator[None]:
    """The module sees none of our flags, and may move to another folder without moving us."""
    arguments, sys.argv = sys.argv, [shown]
    try:
        with Guard() as guard:
            try:
                yield
            except SystemExit as error:
                raise InputError(
                    f"{shown} exited when it was imported, with {error.code!r}. It is given no "
                    'flags. Put its script under `if __name__ == "__main__":`, and give its '
                    "settings as env_kwargs."
                ) from None
        if guard.folder:
            MOVED_TO[module] = guard.folder
    finally:
        sys.argv = arguments


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give its path from the current folder.")


def see_neighbours(path: Path) -> None:
    """So that the file can import those beside it, as a script can."""
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
