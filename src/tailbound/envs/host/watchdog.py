"""A line on standard error when an environment has not answered for far longer than ever before.

It is not stopped, since a slow answer cannot be told from none.
"""

import sys
import threading
import time

SECONDS_OF_PATIENCE = 20
TIMES_THE_LONGEST = 10


class Watchdog:
    """Calls are made inside `with`. That only counts them, and a thread looks at the count."""

    def __init__(self) -> None:
        self.enabled, self._calls, self._waiting = True, 0, False
        self._thread: threading.Thread | None = None

    def __enter__(self) -> None:
        self._calls += 1
        self._waiting = True
        if self._thread is None and self.enabled:
            self._thread = threading.Thread(target=self._watch, daemon=True)
            self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._waiting = False

    def _watch(self) -> None:
        calls, waited, longest, said = 0, 0.0, 0.0, 0.0
        while True:
            time.sleep(pause := SECONDS_OF_PATIENCE / 20)
            if calls != self._calls or not self._waiting:
                calls, waited, longest, said = self._calls, 0.0, max(longest, waited), 0.0
                continue
            waited += pause
            if waited >= max(SECONDS_OF_PATIENCE, TIMES_THE_LONGEST * longest, 4 * said):
                said = waited
                print(
                    f"the environment has not answered for {waited:,.0f} s, and may be stuck. "
                    "Still waiting; Ctrl-C stops, and a run with a folder can be continued.",
                    file=sys.stderr,
                    flush=True,
                )


WATCHDOG = Watchdog()
