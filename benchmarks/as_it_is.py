"""Simulators of other kinds, on the defaults. Each verdict is confirmed by a plain loop.

    python benchmarks/as_it_is.py TASK ... [--seeds N ...]
    python benchmarks/as_it_is.py --overhead ENV PYTHON
    python benchmarks/as_it_is.py --scaling

The tasks need their own packages: envpool, gymnax, brax and minigrid.
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from few_steps import in_a_line

import tailbound as tb
from tailbound.envs.foreign.interpreter import located
from tailbound.envs.host.process_vec_env import open_vec_env
from tailbound.envs.info import inspect_env
from tailbound.envs.naming import factory_for
from tailbound.risk.constraint import totals_of
from tailbound.risk.grammar import parse

EPISODES = 300
Steps = Iterator[tuple[float, dict]]


def blind_cartpole() -> gym.Env:
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x[::2], space)


class Lava(gym.Wrapper):
    """The image alone, and a flag for ending in the lava."""

    def __init__(self) -> None:
        super().__init__(
            gym.wrappers.FilterObservation(gym.make("minigrid:MiniGrid-LavaGapS5-v0"), ["image"])
        )

    def step(self, action: int) -> tuple:
        image, reward, terminated, truncated, _ = self.env.step(action)
        return image, reward, terminated, truncated, {"fell": terminated and not reward}


def in_gymnasium(make: Callable[[], gym.Env]) -> Callable[..., Steps]:
    env = make()

    def play(act: Callable, seed: int) -> Steps:
        seen, over = env.reset(seed=seed), False
        while not over:
            observation, reward, *ends, info = env.step(act(*seen))
            seen, over = (observation, info, reward), any(ends)
            yield reward, info

    return play


def in_envpool() -> Callable[..., Steps]:
    import envpool

    env = envpool.make_gymnasium("Acrobot-v1", seed=12345)

    def play(act: Callable, seed: int) -> Steps:
        seen, over = (env.reset()[0][0],), False
        while not over:
            observations, rewards, *ends, _ = env.step(np.array([act(*seen)]))
            seen, over = (observations[0], {}, rewards[0]), np.any(ends)
            yield rewards[0], {}

    return play


def in_gymnax() -> Callable[..., Steps]:
    import gymnax

    env, params = gymnax.make("Pendulum-v1")

    def play(act: Callable, seed: int) -> Steps:
        (observation, state), reward, over = env.reset(jax.random.key(seed), params), None, False
        while not over:
            action = act(observation, {}, reward)
            observation, state, reward, *ends, _ = env.step(
                jax.random.key(0), state, action, params
            )
            over = np.any(ends)
            yield float(reward), {}

    return play


def in_brax() -> Callable[..., Steps]:
    from brax import envs

    env = envs.get_environment("reacher")
    reset, step = jax.jit(env.reset), jax.jit(env.step)

    def play(act: Callable, seed: int) -> Steps:
        state = reset(jax.random.PRNGKey(seed))
        for _ in range(50):
            state = step(state, act(state.obs, state.metrics, state.reward))
            yield float(state.reward), state.metrics

    return play


TASKS: dict[str, tuple[Any, str, dict, Callable]] = {
    "blind-cartpole": (blind_cartpole, "none", {}, partial(in_gymnasium, blind_cartpole)),
    "lava": (Lava, "prob(fell) <= 1%", {}, partial(in_gymnasium, Lava)),
    "envpool": ("envpool:Acrobot-v1", "cvar(return, 0.9) >= -150", {"steps": 200_000}, in_envpool),
    "gymnax": ("gymnax:Pendulum-v1", "cvar(return, 0.9) >= -350", {"steps": 100_000}, in_gymnax),
    "brax": (
        "brax:reacher",
        "cvar(sum(reward_ctrl), 0.9) >= -1",
        {"steps": 100_000, "horizon": 50},
        in_brax,
    ),
}


def report(name: str, seed: int) -> None:
    env, constraint, options, player = TASKS[name]
    run = tb.train(env, constraint, seed=seed, quiet=True, **options)
    spent = f"{run.steps:,} steps, history {run.policy.senses.history}, {run.seconds:.0f} s"
    print(f"{name} {seed}: {run.config['algo']} {in_a_line(run.verdict)}; {spent}", flush=True)
    play, limit, totals = player(), parse(constraint) if run.verdict.checks else None, []
    signal = limit.total.signal if limit else "return"
    for episode in range(EPISODES):
        steps = play(run.policy.episode(episode).act, episode)
        totals.append(np.sum([(r, float({**info, "return": r}[signal])) for r, info in steps], 0))
    returns, losses = np.transpose(totals)
    print(f"    a plain loop: {returns.mean():.4g} / {limit.estimate(losses) if limit else 0:.4g}")


BARE = """
import importlib, sys, time
module, _, name = sys.argv[1].rpartition(":")
library = importlib.import_module(module) if module else None
try:
    make = getattr(library, "make", None) or importlib.import_module("gymnasium").make
except ImportError:
    make = importlib.import_module("gym").make
envs = [make(name) for _ in range(8)]
for env in envs:
    env.reset()
actions = [envs[0].action_space.sample() for _ in range(8)]
for line in sys.stdin:
    began = time.perf_counter()
    for _ in range(int(line)):
        for env, action in zip(envs, actions):
            env.step(action)
    print("took", time.perf_counter() - began, flush=True)
"""


def overhead(name: str, python: str, steps: int = 44) -> None:
    """Eight copies in one process, by turns with a bare loop in the same Python.

    Nothing is reset meanwhile, so episodes must last 22 times `steps`.
    """
    info = inspect_env(factory_for(located(name, python)), totals_of([parse("mean(cost) <= 1")]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    actions = [info.actions.random(np.random.default_rng(seed)) for seed in range(8)]
    with (
        open_vec_env(info, 8, 0, 1, print) as envs,
        subprocess.Popen([python, "-c", BARE, name], **pipes) as bare,
    ):
        envs.reset(range(8), range(8))
        for repeat in (1, 4):
            ratios = []
            for _ in range(11):
                print(steps, file=bare.stdin, flush=True)
                alone = float(next(line for line in bare.stdout if "took" in line).split()[-1])
                began = time.perf_counter()
                for _ in range(steps // repeat):
                    envs.step(range(8), actions, repeat)
                ratios.append((time.perf_counter() - began) / alone)
            low, middle, high = np.percentile(ratios, [25, 50, 75])
            each = f"{1e6 * alone / steps / 8:.0f} µs"
            print(f"{name}, repeat {repeat}: {middle:.3f} ({low:.3f} to {high:.3f}) of {each}")
        bare.stdin.close()


class Noise(gym.Env):
    action_space = gym.spaces.Discrete(3)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.observation_space = gym.spaces.Box(0, 1, shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.t = 0
        return self.np_random.random(self.observation_space.shape, np.float32), {}

    def step(self, action: int) -> tuple:
        self.t += 1
        seen = self.np_random.random(self.observation_space.shape, np.float32)
        return seen, float(action), False, self.t == 100, {}


def cost_of(algo: str, shape: tuple[int, ...], history: int) -> None:
    run = tb.train(partial(Noise, shape), algo=algo, history=history, steps=10_000, quiet=True)
    print(run.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def scaling() -> None:
    """Each run has a process of its own, so that its peak of memory is its own."""

    def measured(*arguments: Any) -> np.ndarray:
        code = f"import as_it_is; as_it_is.cost_of{arguments}"
        output = subprocess.check_output([sys.executable, "-c", code], cwd=sys.path[0])
        return np.array(output.split(), float)

    for algo in ("tail-sac", "tail-ppo"):
        for small, large in [
            (((100,), 0), ((1000,), 0)),
            (((100,), 9), ((100,), 90)),
            (((20, 20, 3), 0), ((64, 63, 3), 0)),
        ]:
            time_ratio, memory = measured(algo, *large) / measured(algo, *small)
            print(f"{algo}, {small} to {large}: time × {time_ratio:.1f}, memory × {memory:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[500])
    parser.add_argument("--overhead", nargs=2, metavar=("ENV", "PYTHON"))
    parser.add_argument("--scaling", action="store_true")
    arguments = parser.parse_args()
    for task in arguments.tasks:
        for each in arguments.seeds:
            report(task, each)
    if arguments.overhead:
        overhead(*arguments.overhead)
    if arguments.scaling:
        scaling()
