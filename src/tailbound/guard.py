"""What a user's code may do to the process that it shares with us: move it, or end it."""

from __future__ import annotations

import os
from contextlib import suppress

from tailbound.errors import SimulatorError


class Guard:
    """Code inside `with` has a working folder of its own, and its `sys.exit` is an error.

    So our relative paths stay right, and each copy of a simulator stays in its scratch folder.
    """

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder
        """Where the code has moved to, if anywhere."""
        self._home = os.getcwd()  # noqa: PTH109

    def __enter__(self) -> Guard:
        if self.folder:
            with suppress(FileNotFoundError):  # it may have cleared its folder away
                os.chdir(self.folder)
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        try:
            here = os.getcwd()  # noqa: PTH109, because a Path takes as long as a quick step
        except FileNotFoundError:
            here = None
        if here != self._home:
            os.chdir(self._home)
        self.folder = None if here == self._home else here
        if isinstance(error, SystemExit):
            raise SimulatorError(ended_by(f"sys.exit({error.code!r})")) from error


def ended_by(call: str) -> str:
    return (
        f"The environment, or other code of yours, ended the process with {call}. Find out why it "
        "stops; a run with a folder then goes on from its checkpoint."
    )
