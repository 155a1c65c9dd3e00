"""The time of a verdict on environments that follow their seeds, beside another checkout's.

    python benchmarks/verdict_speed.py OTHER/src

Each case is `tb.evaluate` in a fresh process, of one policy that the other checkout has trained.
The two take turns, and the medians are compared.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np


class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self, length: int = 10, seconds: float = 0.0) -> None:
        self.length, self.seconds = length, seconds

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action: int) -> Any:
        until = time.perf_counter() + self.seconds
        while time.perf_counter() < until:
            pass
        self.t, draw = self.t + 1, self.np_random.random()
        return np.float32([draw]), float(action), False, self.t == self.length, {"cost": draw}


class Counting(Walk):
    episodes = 0

    def reset(self, **options: Any) -> Any:
        self.episodes += 1
        return super().reset(**options)


CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "10 quick steps": (Walk, {}),
    "200 quick steps": (Walk, {"env_kwargs": {"length": 200}}),
    "10 quick steps, 30,000 episodes": (Walk, {"episodes": 30_000}),
    "50 steps of 0.1 ms": (Walk, {"env_kwargs": {"length": 50, "seconds": 1e-4}}),
    "8 steps of 1 ms": (Walk, {"env_kwargs": {"length": 8, "seconds": 1e-3}}),
    "20 steps of 1 ms, in workers": (Walk, {"env_kwargs": {"length": 20, "seconds": 1e-3}}),
    "CartPole-v1": ("CartPole-v1", {}),
    "Hopper-v5": ("Hopper-v5", {}),
    "50 quick steps, a plain function": (Walk, {"env_kwargs": {"length": 50}}),
    "10 quick steps, with a harmless counter": (Counting, {}),
    "200 quick steps, with a harmless counter": (Counting, {"env_kwargs": {"length": 200}}),
}


def seconds_of(case: str, run: Path) -> float:
    import tailbound as tb

    env, options = CASES[case]
    limit = "cvar(return, 0.9) >= 0" if isinstance(env, str) else "cvar(cost, 0.9) <= 900"
    if not run.exists():
        tb.train(env, algo="tail-ppo", steps=512, episodes=1, out=run, quiet=True)
    policy = tb.load(run).policy
    agent = (lambda _: 0) if "function" in case else policy
    began = time.perf_counter()
    tb.evaluate(agent, env, limit, quiet=True, **{"episodes": 1000} | options)
    return time.perf_counter() - began


def timed(case: str, source: Path, run: Path) -> float:
    command = [sys.executable, __file__, str(source), "--case", case, "--run", str(run)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a pattern that a case's name must hold")
    parser.add_argument("--case", help="time this one here, once")
    parser.add_argument("--run", type=Path, help="the folder of its policy")
    flags = parser.parse_args()
    if flags.case:
        print(seconds_of(flags.case, flags.run))
        return
    sources = Path(__file__).parents[1] / "src", flags.other
    print("| Episodes of | This, s | Other, s | Ratio |\n|---|---|---|---|")
    for case in (case for case in CASES if re.search(flags.only, case)):
        with tempfile.TemporaryDirectory() as scratch:
            timed(case, flags.other, run := Path(scratch, "run"))
            rounds = [[timed(case, each, run) for each in sources] for _ in range(flags.rounds)]
        this, other = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {case} | {this:.2f} | {other:.2f} | {this / other:.2f} |", flush=True)


if __name__ == "__main__":
    main()
