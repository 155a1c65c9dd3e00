"""The time of every command and function, on a small task and on one with a hundred times the data.

    python benchmarks/interfaces.py [NAME ...] [--sizes small large] [--kinds command function]

A cell has the seconds, and their ratio to a bare loop over as many episodes as a verdict's.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import tailbound as tb

SIZES = {"small": {"readings": 4, "steps": 20}, "large": {"readings": 40, "steps": 200}}
EPISODES, LIMIT = 1000, "cvar(cost, 0.9) <= 100"
ENV, RULE, LAKE = (f"{Path(__file__).resolve()}:{name}" for name in ("Drift", "rule", "lake"))


class Drift(gym.Env):
    """Readings wander, and the action pushes the first of them."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, readings: int, steps: int) -> None:
        self.observation_space, self.horizon = gym.spaces.Box(-np.inf, np.inf, (readings,)), steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.t, self.x = 0, np.zeros(self.observation_space.shape, np.float32)
        return self.x, {}

    def step(self, action: np.ndarray) -> tuple:
        self.x = 0.9 * self.x + self.np_random.standard_normal(len(self.x), np.float32)
        self.x[0] += action[0]
        self.t, place = self.t + 1, float(self.x[0])
        return self.x, place, False, self.t == self.horizon, {"cost": float(place > 3)}


def rule(observation: np.ndarray) -> np.ndarray:
    return np.clip(1 - observation[:1], -1, 1)


def lake(readings: int, steps: int) -> gym.Env:
    side = round(2 * readings**0.5)
    tiles = generate_random_map(side, 0.9, seed=0)
    return gym.make("FrozenLake-v1", desc=tiles, max_episode_steps=steps)


def calls(size: dict[str, int]) -> dict[str, tuple[str, Any, dict[str, Any]]]:
    """Each one's function, first argument and others. Those up to `export` feed the rest."""
    task = {"env_kwargs": size}
    judged = task | {"env": ENV, "constraint": LIMIT, "episodes": EPISODES}
    trained = task | {"constraint": LIMIT, "steps": 20_000, "episodes": EPISODES, "out": "run"}
    return {
        "train": ("train", ENV, trained),
        "export": ("export", "run", {"out": "run.onnx"}),
        "check": ("check", ENV, task),
        "evaluate": ("evaluate", "run", judged),
        "evaluate-onnx": ("evaluate", "run.onnx", judged),
        "evaluate-rule": ("evaluate", RULE, judged),
        "retarget": ("retarget", "run", judged | {"constraint": LIMIT[:-3] + "60", "out": "new"}),
        "stress": ("stress", "run", judged | {"perturb": "noise", "levels": [0.1]}),
        "replay": ("replay", "run", {"env": ENV}),
        "report": ("report", "run", {"env": ENV, "out": "run.html"}),
        "solve": ("solve", LAKE, task | {"constraint": "mean(return) >= 0"}),
    }


def as_command(function: str, first: str, others: dict[str, Any]) -> None:
    words = [sys.executable, "-m", "tailbound.cli", function, first]
    for name, value in others.items():
        values = value if isinstance(value, list) else [value]
        texts = (each if isinstance(each, str) else json.dumps(each) for each in values)
        words += [f"--{name.replace('_', '-')}", *texts]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode in (0, 3, 4), done.stderr


def as_function(function: str, first: str, others: dict[str, Any]) -> None:
    with contextlib.redirect_stderr(io.StringIO()):
        getattr(tb, function)(first, **others)


def bare_loop(size: dict[str, int]) -> None:
    env = Drift(**size)
    for seed in range(EPISODES):
        observation, _ = env.reset(seed=seed)
        for _ in range(env.horizon):
            observation = env.step(rule(observation))[0]


def seconds(work: Any, *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


if __name__ == "__main__":
    kinds = {"command": as_command, "function": as_function}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(calls({})))
    parser.add_argument("--sizes", nargs="+", default=list(SIZES))
    parser.add_argument("--kinds", nargs="+", default=list(kinds))
    given = parser.parse_args()
    for label in given.sizes:
        bare = seconds(bare_loop, SIZES[label])
        print(f"{label}: the bare loop takes {bare:.2f} s", flush=True)
        for kind in given.kinds:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                for name in dict.fromkeys(["train", "export", *given.names]):
                    spent = seconds(kinds[kind], *calls(SIZES[label])[name])
                    print(f"{label} {kind} {name}: {spent:.1f} s, {spent / bare:.1f}", flush=True)
