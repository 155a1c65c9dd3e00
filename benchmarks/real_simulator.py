# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy==1.23.5", "onnxruntime"]
# ///
"""Play an exported policy on the real, unmodified Safety-Gymnasium, through onnxruntime alone.

tailbound train point-goal --out runs/point
tailbound export runs/point --out point.onnx
uv run benchmarks/real_simulator.py SafetyPointGoal1-v0 point.onnx --episodes 400
"""

import argparse
import csv
import json
import multiprocessing
import os
import sys
import time
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import safety_gymnasium


class Result(NamedTuple):
    seed: int
    reward: float
    cost: float
    steps: int
    stepping_seconds: float


@cache
def open_once(task: str, policy: str) -> tuple[Any, onnxruntime.InferenceSession]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each core has a process of its own
    return safety_gymnasium.make(task), onnxruntime.InferenceSession(policy, options)


def play(task: str, policy: str, seed: int) -> Result:
    env, session = open_once(task, policy)
    names = json.loads(session.get_modelmeta().custom_metadata_map["signals"])
    feed = {x.name: np.zeros((1, x.shape[1]), np.float32) for x in session.get_inputs()}
    rng = np.random.default_rng(seed)
    observation, _ = env.reset(seed=seed)
    totals, steps, seconds, ended = np.zeros(2), 0, 0.0, False
    while not ended:
        feed["observation"][0] = observation
        feed["noise"][0] = rng.standard_normal(feed["noise"].shape[1])
        action, feed["memory"] = session.run(["action", "next_memory"], feed)
        began = time.perf_counter()
        observation, reward, cost, terminated, truncated, _ = env.step(action[0])
        seconds += time.perf_counter() - began
        feed["signals"][0] = [{"cost": cost, "return": reward}[name] for name in names]
        totals, steps, ended = totals + np.array([reward, cost]), steps + 1, terminated or truncated
    return Result(seed, *totals, steps, seconds)


def cvar(costs: np.ndarray, share: float = 0.1) -> np.ndarray:
    """The mean of the worst `share`, along the last axis."""
    n = costs.shape[-1]
    weights = np.clip(share * n - np.arange(n), 0, 1)
    return -np.sort(-costs, axis=-1) @ weights / weights.sum()


def summary(results: list[Result]) -> dict[str, Any]:
    _, returns, costs, steps, seconds = np.array(results).T
    resampled = cvar(np.random.default_rng(0).choice(costs, (4000, len(costs))))
    return {
        "episodes": len(results),
        "mean_return": returns.mean(),
        "return_standard_error": returns.std(ddof=1) / len(returns) ** 0.5,
        "cvar_0.9": float(cvar(costs)),
        "cvar_0.9_bootstrap_5_to_95": np.quantile(resampled, [0.05, 0.95]).tolist(),
        "mean_cost": costs.mean(),
        "worst_cost": costs.max(),
        "share_over_25": np.mean(costs > 25),
        "simulator_steps_per_second_per_core": steps.sum() / seconds.sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["SafetyPointGoal1-v0", "SafetyCarGoal1-v0"])
    parser.add_argument("policy", help="a file from `tailbound export`")
    parser.add_argument("--episodes", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--csv", type=Path, help="also write a row for each episode here")
    options = parser.parse_args()
    if not Path(options.policy).is_file():
        parser.error(f"there is no file {options.policy}; make it with `tailbound export`")
    seeds, results = range(options.first_seed, options.first_seed + options.episodes), []
    with multiprocessing.get_context("spawn").Pool(options.workers) as pool:
        for result in pool.imap(partial(play, options.task, options.policy), seeds):
            results.append(result)
            if len(results) % 20 == 0:
                print(f"{len(results)} of {len(seeds)} episodes", file=sys.stderr)
    if options.csv:
        with options.csv.open("w", newline="") as file:
            csv.writer(file).writerows([Result._fields, *results])
    print(json.dumps(summary(results), indent=2))


if __name__ == "__main__":
    main()
