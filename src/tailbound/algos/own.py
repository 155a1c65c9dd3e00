"""A user's method, named as `path/to/file.py:Name`."""

import hashlib
import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tailbound.algos.method import Method
from tailbound.algos.sources import forget_edited, with_imports
from tailbound.errors import InputError
from tailbound.user_file import defined_in, require_file, see_neighbours

GUIDE = "docs/own-method.md has an example."

_loaded: dict[tuple[Path, str], type[Method]] = {}


def load(path: Path, name: str) -> type[Method]:
    """The class as its files now define it, with their digest, which names its runs."""
    require_file(path)
    see_neighbours(path)
    path = path.resolve()
    for _ in range(2):  # running the file may extend sys.path, and so bring more imports to light
        texts = with_imports(path, {})
        digest = hashlib.sha256(b"\0".join(texts.values())).hexdigest()[:12]
        if (known := _loaded.get((path, name))) and known.code_digest == digest:
            break
        forget_edited(texts)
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
