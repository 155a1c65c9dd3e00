"""One process at a time in a folder, on any file system, however the last one ended."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from tailbound.errors import InputError

LOCK, LEASE = ".lock", ".lease"
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, 524)
"""The last is the kernel's own ENOTSUPP, which some cluster file systems let through."""
SECONDS_OF_LEASE = 30


@contextmanager
def locked(path: Path, doing: str, wait: bool = False) -> Iterator[Callable[[], None]]:
    """Gives a function to call before writing, which raises if the folder has been taken over."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = _flocked(path.absolute() / LOCK, wait) or _leased(path.absolute() / LEASE, wait)
    except Timeout:
        raise InputError(
            f"Another process is {doing} in {path}. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {path} ({error.strerror}). Choose another folder."
        ) from None

    def require_held() -> None:
        loss = lock.compromise if isinstance(lock, SoftFileLease) else None
        if loss and loss.reason != "refresh-failed":
            raise InputError(
                f"Another process took over {path} while this one stood still. "
                "Let it end, and give the same command again."
            )

    try:
        yield require_held
    finally:
        lock.release()


def is_lock(name: str) -> bool:
    """filelock puts files with longer names beside a lease that it breaks."""
    return name in (LOCK, LEASE) or name.startswith(f"{LEASE}.break.")


def _flocked(path: Path, wait: bool) -> BaseFileLock | None:
    # filelock's own fallback is a file that outlives a process that died on another machine.
    lock = FileLock(path, blocking=wait, fallback_to_soft=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno in NO_FLOCK:
            return None
        raise
    return lock


def _leased(path: Path, wait: bool) -> BaseFileLock:
    """A holder keeps touching this file, so to tell that it is dead one must watch for a while."""
    lease = SoftFileLease(path, lease_duration=SECONDS_OF_LEASE)
    while True:
        before = _touched(path)
        try:
            lease.acquire(timeout=1.2 * SECONDS_OF_LEASE)
        except Timeout:
            if _touched(path) == before:
                lease.force_break()  # filelock leaves it if its holder died before signing it
            elif not wait:
                raise
        else:
            return lease


def _touched(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None
