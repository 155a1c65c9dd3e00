"""How time and memory grow with ten times the steps, the horizon or the verdict's episodes.

Each time is of the whole command, start-up and compilation included. Linux only.

    python benchmarks/scaling.py
"""

import tempfile
from itertools import count
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
from commands import Done, timed

import tailbound as tb

LIMIT = ["--constraint", "cvar(cost, 0.9) <= 5", "--quiet"]


class Walk(gym.Env):
    """A random walk that never ends, so that its horizon can be anything."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.x = 0.0
        return np.float32([0]), {}

    def step(self, action: int) -> tuple:
        self.x = 0.9 * self.x + self.np_random.normal()
        return np.float32([self.x]), float(action), False, False, {"cost": action * (self.x > 2)}


class CompiledWalk:
    observation_space, action_space, horizon = Walk.observation_space, Walk.action_space, 20

    def reset(self, key: jax.Array) -> jax.Array:
        return jax.numpy.zeros(1)

    def observe(self, x: jax.Array) -> jax.Array:
        return x

    def step(self, x: jax.Array, action: jax.Array, key: jax.Array) -> tb.Step:
        x = 0.9 * x + jax.random.normal(key)
        return tb.Step(x, 1.0 * action, False, {"cost": action * (x[0] > 2)})


# Steps and episodes at which the work outweighs the start.
SIZES = {"Walk": (150_000, 8_000), "CompiledWalk": (3_000_000, 400_000)}


def row(name: str, what: str, small: Done, large: Done) -> str:
    time = f"{small.seconds:.1f} to {large.seconds:.1f} s, ×{large.seconds / small.seconds:.1f}"
    memory = f"{small.megabytes:.0f} to {large.megabytes:.0f} MB"
    return f"| {name} | {what} | {time} | {memory}, ×{large.megabytes / small.megabytes:.2f} |"


def measure(name: str, scratch: Path) -> None:
    env, (steps, episodes), folders = f"{__file__}:{name}", SIZES[name], count()

    def train(steps: int) -> Done:
        index = next(folders)
        flags = ["--steps", str(steps), "--horizon", "20", "--episodes", "1000", "--workers", "1"]
        return timed(
            ["train", env, "--algo", "tail-ppo", *LIMIT, *flags, "--out", f"{scratch}/{index}"],
            scratch / f"c{index}",
        )

    def judge(episodes: int, horizon: int) -> Done:
        flags = ["--episodes", str(episodes), "--horizon", str(horizon), "--workers", "1"]
        return timed(
            ["evaluate", f"{scratch}/0", "--env", env, *LIMIT, *flags],
            scratch / f"c{next(folders)}",
        )

    print(row(name, "steps of training", train(steps), train(10 * steps)), flush=True)
    base = judge(episodes, 20)
    print(row(name, "episodes of a verdict", base, judge(10 * episodes, 20)), flush=True)
    print(row(name, "horizon of a verdict", base, judge(episodes, 200)), flush=True)


if __name__ == "__main__":
    print("| Environment | Ten times the | Time | Peak memory |\n|---|---|---|---|")
    for name in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, Path(scratch))
