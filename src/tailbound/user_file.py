"""Importing the file of a `path/to/file.py:name`."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from tailbound.errors import InputError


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


def import_file(path: Path) -> ModuleType:
    """Run it anew, under a name by which a worker that has done the same finds its classes."""
    name = f"tailbound_env_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    require_file(path)
    see_neighbours(path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give its path from the current folder.")


def see_neighbours(path: Path) -> None:
    """So that the file can import those beside it, as a script can."""
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
