"""tailbound, through `tb.train`, with all its bookkeeping. Arguments: SEED RACE METHOD."""

import sys
import time

from cartpole import CartPole

import tailbound as tb

seed, race, name = int(sys.argv[1]), *sys.argv[2:]
method = tb.PPO if name == "ppo" else tb.TailPPO
EARLY, ENOUGH, SECONDS_BETWEEN_MARKS = 327_680, 100_000_000, 1
# These steps and environments give the batches that the peers have.
SETTINGS = {
    "cartpole": {
        "env": CartPole(),
        "constraint": "cvar(cost, 0.9) <= 25",
        "algo": method(learning=tb.Learning(width=64, passes=8, minibatches=16)),
        "steps": 1_638_400,
        "num_envs": 64,
    },
    "hopper-as-sb3": {
        "env": "Hopper-v5",
        "algo": method(learning=tb.Learning(width=64, passes=8, minibatches=8)),
        "steps": 204_800,
        "num_envs": 64,
        "episodes": 20,
    },
    "hopper": {"env": "Hopper-v5", "algo": method(), "episodes": 20},
    "halfcheetah": {
        "env": "HalfCheetah-v5",
        "algo": "tail-sac",
        "steps": 50_000,
        "episodes": 20,
        "history": 0,
    },
    "point-goal": {"env": "point-goal", "algo": method()},
}
rows, due = [], 0.0


def mark(row: dict) -> bool:
    global due
    rows.append(row)
    if time.monotonic() > due:  # the stopwatch shares our cores
        print("steps", row["steps"])
        due = time.monotonic() + SECONDS_BETWEEN_MARKS
    return row["steps"] < ENOUGH


print("steps 0")
run = tb.train(**SETTINGS[race], seed=seed, callback=mark, quiet=True)
score = f"{run.verdict.totals['return'].mean():.4g}"
if race == "cartpole":
    assert run.config["plan"]["segment_length"] == 64
    score = f"{next(row['return'] for row in rows if row['steps'] >= EARLY):.0f} then {score}"
if run.steps == run.config["steps"]:
    print("return", score)
