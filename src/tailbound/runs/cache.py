"""JAX's disk cache of compiled programs, for processes that are wholly ours."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import platformdirs
from filelock import Timeout

CACHE_BYTES = 2**29
ENTRY, USED, LOCK = "-cache", "-atime", ".lockfile"
"""JAX's names for a program, for the time of its last use, and for the lock on them all."""


def use_disk_cache() -> None:
    """Per user, because JAX runs what it finds there. JAX_COMPILATION_CACHE_DIR moves it."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update(
            "jax_compilation_cache_dir", str(platformdirs.user_cache_path("tailbound"))
        )
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    _let_it_heal()


@cache
def _let_it_heal() -> None:
    """JAX writes in place and never mends. It has no public hook, so we wrap two functions."""
    with suppress(ImportError, AttributeError):  # under a JAX that has moved them, it only warns
        from jax._src import compilation_cache as theirs

        theirs.get_executable_and_time = partial(_read, theirs.get_executable_and_time)
        theirs.put_executable_and_time = partial(_write, theirs.put_executable_and_time)


def _read(read: Callable[..., Any], key: str, *arguments: Any, **options: Any) -> Any:
    """What cannot be read is a miss, and is deleted so that JAX will write it again."""
    try:
        return read(key, *arguments, **options)
    except Timeout:
        _delete(LOCK)  # without flock it is a file, which outlives a process that dies
    except Exception:
        _delete(key + ENTRY)
        _delete(key + USED)
    return None, None


def _write(write: Callable[..., None], *arguments: Any, **options: Any) -> None:
    """A single entry with no time of use makes every write fail."""
    try:
        write(*arguments, **options)
    except FileNotFoundError:
        for entry in _folder().glob(f"*{ENTRY}"):
            entry.with_name(entry.name.removesuffix(ENTRY) + USED).touch()  # empty means oldest
        write(*arguments, **options)


def _delete(name: str) -> None:
    (_folder() / name).unlink(missing_ok=True)


def _folder() -> Path:
    return Path(jax.config.values["jax_compilation_cache_dir"])
