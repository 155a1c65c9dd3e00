"""A line now and then, while episodes are slow to play."""

import time
from datetime import timedelta

from tailbound.text import Say

SECONDS_BETWEEN_LINES = 30


class EpisodeCounter:
    def __init__(self, episodes: int, say: Say) -> None:
        self._episodes, self._say, self._done = episodes, say, 0
        self._began = self._said = time.monotonic()

    def add(self, episodes: int) -> None:
        self._done, now = self._done + episodes, time.monotonic()
        if episodes and now - self._said > SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - self._began) * (self._episodes / self._done - 1)))
            self._say(f"played {self._done:,} of {self._episodes:,} episodes  {left} left")
            self._said = now
