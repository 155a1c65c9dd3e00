"""MuJoCo's warnings, each shown once. By itself it repeats them for every copy of an environment,
and also writes them to MUJOCO_LOG.TXT in the user's folder."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any, NamedTuple

NUMBER = re.compile(r"(?<![\w'\"])-?\d+(\.\d+)?(e[-+]?\d+)?")


class Warned(NamedTuple):
    text: str


_shown: set[str] = set()
_forward: Callable[[Warned], None] | None = None


def watch(forward: Callable[[Warned], None] | None = None) -> None:
    """Call it before the user's code runs. It is cheap, and never imports MuJoCo.

    A worker gives `forward`, to send its warnings for the parent to `show`.
    """
    global _forward
    _forward = forward or _forward
    if mujoco := sys.modules.get("mujoco"):
        _take_over(mujoco)
    elif _OnImport not in sys.meta_path:
        sys.meta_path.insert(0, _OnImport)


def show(text: str) -> None:
    """A worker's warning goes where this process's own go, which may be the user's handler."""
    mujoco = sys.modules.get("mujoco")
    ((mujoco and mujoco.get_mju_user_warning()) or _once)(text)


def _once(text: str) -> None:
    kind = NUMBER.sub("", text)  # the time and the joint of a warning do not make it a new one
    if kind not in _shown:
        _shown.add(kind)
        if _forward:
            _forward(Warned(text))
        else:
            print(f"MuJoCo warns: {text}", file=sys.stderr)


def _take_over(mujoco: ModuleType) -> None:
    # A user's own module may have that name.
    if hasattr(mujoco, "get_mju_user_warning") and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_once)


class _OnImport:
    """A constructor may import MuJoCo and load a model that warns, before we have another turn."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "mujoco":
            return None
        others = (each for each in sys.meta_path if each is not cls and hasattr(each, "find_spec"))
        spec = next(filter(None, (other.find_spec(name, path) for other in others)), None)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _take_over(module)
