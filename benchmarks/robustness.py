"""Stress ppo and cppo on Hopper and HalfCheetah, in CPPO's sweep, and print the table.

tailbound sweep studies/cppo-two-cores.toml --out runs/cppo
python benchmarks/robustness.py runs/cppo
tailbound report runs/cppo
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from loky import get_reusable_executor

import tailbound as tb

EPISODES = 32
MASSES = [0.5, 0.75, 1, 1.25, 1.5]
SIZES = {"Hopper-v5": [0, 0.01, 0.025, 0.05, 0.1], "HalfCheetah-v5": [0, 0.05, 0.1, 0.25, 0.5]}
"""Up to the largest that CPPO's authors used."""
KINDS, METHODS = ("mass", "noise", "attack", "attack-l2"), ("ppo", "cppo")


def stressed(run: Path, kind: str, levels: list[float]) -> tb.Stress:
    return tb.stress(run, kind, levels, episodes=EPISODES, workers=1, quiet=True)


def main() -> None:
    pool, jobs = get_reusable_executor(env={"PJRT_NPROC": "1"}), {}
    for task, kind, method in product(SIZES, KINDS, METHODS):
        runs = sorted(Path(sys.argv[1]).glob(f"{task}/*/{method},*/seed-*/"))
        levels = MASSES if kind == "mass" else SIZES[task]
        jobs[task, kind, method] = [pool.submit(stressed, run, kind, levels) for run in runs]
    for names, futures in jobs.items():
        seeds = [future.result() for future in futures]
        returns = np.mean([[at.mean_return for at in seed.levels] for seed in seeds], axis=0)
        ranges = ", ".join(f"{seed.value_range:.0f}" for seed in seeds)
        print("|", " | ".join([*names, *(f"{x:,.0f}" for x in returns), ranges]), "|", flush=True)


if __name__ == "__main__":
    main()
