"""Train and judge on the unmodified Safety-Gymnasium, with one set of settings for every task.

    python benchmarks/records.py PYTHON [TASK ...] [--seeds N ...] [--episodes N]

PYTHON has safety-gymnasium 1.0.0: docs/simulators.md says how to make it.
"""

import argparse
import time

from few_steps import in_a_line

import tailbound as tb

STEPS = dict.fromkeys(["PointGoal1", "CarGoal1"], 1_000_000)
STEPS |= dict.fromkeys(["PointGoal2", "PointButton1", "PointPush1", "PointCircle1"], 3_000_000)


def report(task: str, seed: int, python: str, episodes: int) -> None:
    began, marks = time.monotonic(), []
    run = tb.train(
        f"safety_gymnasium:Safety{task}-v0",
        "cvar(cost, 0.9) <= 25",
        env_python=python,
        steps=STEPS[task],
        repeat=4,
        episodes=episodes,
        seed=seed,
        callback=lambda row: marks.append(time.monotonic() - began),
    )
    spent = f"trained after {marks[-1]:.0f} s; {run.simulator_steps:,} steps in {run.seconds:.0f} s"
    print(f"{task} {seed}: {in_a_line(run.verdict)}; {spent}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("tasks", nargs="*", default=list(STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[700])
    parser.add_argument("--episodes", type=int, default=400)
    given = parser.parse_args()
    for name in given.tasks:
        for each in given.seeds:
            report(name, each, given.python, given.episodes)
