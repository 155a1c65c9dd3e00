"""Linux's control groups, by which a container or a Slurm job limits memory."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
"""The last is version 1's. Past `memory.high`, a process is slowed almost to a stop."""


def memory(free: bool) -> Iterator[int]:
    """Each limit that binds this process, in bytes. With `free`, what is left of it."""
    for folder in _folders():
        limits = [_read(folder / name).strip() for name in LIMITS]
        # In version 1, this also tells of groups above the highest that a container can see.
        limits.append(_statistic(folder, "hierarchical_memory_limit"))
        for limit in filter(str.isdigit, limits):
            yield max(0, int(limit) - _used(folder)) if free else int(limit)


def _used(folder: Path) -> int:
    """Cached files are left out, since the kernel drops them to make room."""
    total = _read(folder / "memory.current") or _read(folder / "memory.usage_in_bytes")
    cached = (
        _statistic(folder, f"total_{name}") or _statistic(folder, name)
        for name in ("active_file", "inactive_file")
    )
    return max(0, int(total or 0) - sum(int(size or 0) for size in cached))


def _folders() -> Iterator[Path]:
    """This process's groups and all above them, as Slurm limits a job and runs it in a child."""
    groups = {}
    for line in _read(PROCESS / "cgroup").split("\n")[:-1]:
        _, controllers, group = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(group))
    for controller, top, place in _mounts():
        if group := groups.get(controller):
            # A container may be told its group's full name, and be shown that group as the top.
            below = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            yield from (place / part for part in (below, *below.parents) if ".." not in part.parts)


def _mounts() -> Iterator[tuple[str, str, Path]]:
    """The controller, which in version 2 has no name, the highest group shown, and its folder."""
    for line in _read(PROCESS / "mountinfo").split("\n")[:-1]:
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options):
            top, place = map(_unescaped, fields[3:5])
            yield "memory" if kind == "cgroup" else "", top, Path(place)


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def _statistic(folder: Path, name: str) -> str:
    found = re.search(rf"^{name} (\d+)$", _read(folder / "memory.stat"), re.MULTILINE)
    return found[1] if found else ""


def _read(path: Path) -> str:
    """Other systems have none of these files, and each version has only its own."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
