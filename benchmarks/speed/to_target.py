"""The time to a return with no limit, beside SBX. Each peer is stopped at three times ours.

    python benchmarks/speed/to_target.py [ENV ...] [--seed N] [--peers NAME ...]

Our rates fall over a run, so we train whole runs of more and more steps, and time the first that
reaches the target, with its verdict. The others are printed too.
"""

import argparse
import subprocess
import time
from pathlib import Path

from stopwatch import interpreter

import tailbound as tb

TARGETS = {"HalfCheetah-v5": 6000, "Hopper-v5": 2500}
STEPS = 100_000, 200_000, 400_000, 800_000
PEER = Path(__file__).with_name("peer_sbx_target.py")


def race(env: str, seed: int, peers: list[str]) -> None:
    for steps in STEPS:
        began = time.monotonic()
        reached = tb.train(env, steps=steps, seed=seed, episodes=10, quiet=True).verdict.mean_return
        seconds = time.monotonic() - began
        print(f"{env}, ours: {reached:,.0f} after {seconds:.0f} s, {steps:,} steps", flush=True)
        if reached >= TARGETS[env]:
            break
    for peer in peers:
        command = interpreter(PEER), PEER, seed, env, peer, TARGETS[env], 3 * seconds
        told = subprocess.check_output([*map(str, command)], text=True)
        print(f"{env}, {peer}: {told.splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(TARGETS))
    parser.add_argument("--seed", type=int, default=700)
    parser.add_argument("--peers", nargs="*", default=["SAC", "TQC", "CrossQ"])
    given = parser.parse_args()
    for name in given.envs:
        race(name, given.seed, given.peers)
