"""Starting and ending our own processes, in the ways in which Windows differs from POSIX."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil


def shielded_from_ctrl_c() -> dict[str, Any]:
    """Options of `Popen`, for a child whose parent takes the terminal's Ctrl-C and tells it."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"process_group": 0}


def kill_leftovers(pid: int, began: float) -> None:
    """Kill what a shielded child left running. `began` is `time.time()` from before it started."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        return
    # There an orphan keeps its parent's id, which an earlier process may also have had.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.ppid() == pid and process.create_time() >= began:
                for leftover in (*process.children(recursive=True), process):
                    with suppress(psutil.Error):
                        leftover.kill()


def terminate_self() -> None:
    """Give this process SIGTERM, from any thread, so that its handler runs."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)  # there `os.kill` ends a process outright
    else:
        os.kill(os.getpid(), signal.SIGTERM)  # this also wakes the main thread from a system call
