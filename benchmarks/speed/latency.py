"""The waits that a user feels: for help, for a small task, and for one action."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

COMMAND = Path(sys.executable).with_name("tailbound")
ACTIONS = 1000  # an episode of the goal tasks


def measure(repeats: int) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as scratch:

        def seconds(*arguments: str, cache: str = "warm") -> float:
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/{cache}"}
            began = time.perf_counter()
            subprocess.run(
                [COMMAND, *arguments], env=environment, cwd=scratch, capture_output=True, check=True
            )
            return time.perf_counter() - began

        def gamble(seed: int, cache: str) -> float:
            return seconds("train", "gamble", "--seed", str(seed), cache=cache)

        gamble(repeats, "warm")
        return {
            "`tailbound --help`, seconds": [seconds("--help") for _ in range(10)],
            "`tailbound train gamble`, seconds": [gamble(s, "warm") for s in range(repeats)],
            "the same with nothing compiled": [gamble(s, f"cold-{s}") for s in range(repeats)],
            "`episode.act` of `point-goal`, µs": _acting(),
        }


def _acting() -> list[float]:
    import tailbound as tb

    policy = tb.train("point-goal", algo="tail-ppo", steps=100_000, episodes=30, quiet=True).policy
    episode, observation = policy.episode(0), policy.observations.space.sample()
    episode.act(observation)
    times = timeit.repeat(lambda: episode.act(observation, {"cost": 0.0}), number=ACTIONS, repeat=9)
    return [1e6 * seconds / ACTIONS for seconds in times]
