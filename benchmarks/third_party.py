"""Other people's environments, on the defaults, as a Markdown table.

Each row is the real command, timed from start to exit with nothing compiled beforehand, so run
nothing else meanwhile. It needs:

    pip install or-gym-inventory==1.0.0 highway-env==1.12.2 flappy-bird-gymnasium==0.4.0
    pip install 'gymnasium[mujoco]'
    python benchmarks/third_party.py [NAME ...] [--seed S]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from commands import timed

import tailbound as tb

INVENTORY = "or_gym_inventory:or_gym_inventory/InvManagementLostSales-v0"
HIGHWAY, TRAFFIC = "highway_env:highway-fast-v0", {"config": {"vehicles_count": 4, "duration": 15}}
SHORTAGE, BRAKE = "cvar(sum(penalty_cost), 0.9) <= 3", 4
TRAINED = {
    "inventory": [INVENTORY, "--constraint", SHORTAGE],
    "highway": [
        *(HIGHWAY, "--env-kwargs", json.dumps(TRAFFIC), "--steps", "150000"),
        *("--constraint", "prob(crashed) <= 1%"),
    ],
    "lake": ["examples/frozen_lake.py:make", "--constraint", "prob(cost > 0) <= 5%"],
    "reacher": ["Reacher-v5", "--constraint", "cvar(sum(reward_ctrl), 0.9) >= -0.5"],
    "flappy": [
        *(
            "flappy_bird_gymnasium:FlappyBird-v0",
            "--env-kwargs",
            '{"use_lidar": false, "score_limit": 20}',
        ),
        *("--constraint", "prob(last(score) < 10) <= 10%"),
    ],
}
RULES = {
    "ordering": lambda seed: tb.evaluate(
        lambda _: np.array([20, 15, 0]), INVENTORY, SHORTAGE, episodes=1000, seed=seed
    ),
    "braking": lambda seed: tb.evaluate(
        lambda _: BRAKE,
        HIGHWAY,
        "min(lowest(speed)) >= 22",
        env_kwargs=TRAFFIC,
        episodes=100,
        seed=seed,
    ),
}


def cells(verdict: dict) -> str:
    (check,) = verdict["checks"]
    risk = f"`{check['constraint']}` | {verdict['status']} | {check['estimate']:.3g}"
    return f"{risk} | {verdict['mean_return']:.4g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*TRAINED, *RULES])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Name | Constraint | Verdict | Risk | Return | Seconds | Cores busy |")
    print("|---" * 7 + "|")
    for name in options.names:
        if name in RULES:
            print(f"| {name} | {cells(RULES[name](options.seed).to_json())} | | |", flush=True)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            flags = ["--seed", str(options.seed), "--out", f"{scratch}/run"]
            done = timed(
                ["train", *TRAINED[name], "--algo", "tail-ppo", *flags], Path(scratch, "cache")
            )
        took = f"{done.seconds:.0f} | {done.cores:.1f}"
        print(f"| {name} | {cells(done.result)} | {took} |", flush=True)


if __name__ == "__main__":
    main()
