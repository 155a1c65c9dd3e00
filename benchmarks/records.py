"""Train and judge on the unmodified Safety-Gymnasium, with one set of settings for every task.

    python benchmarks/records.py PYTHON [TASK ...] [--seeds N ...] [--steps N] [--out FOLDER]

PYTHON has safety-gymnasium 1.0.0: docs/simulators.md says how to make it.
"""

import argparse

from few_steps import in_a_line

import tailbound as tb

TASKS = ["PointGoal1", "CarGoal1", "PointGoal2", "PointButton1", "PointPush1", "PointCircle1"]


def report(task: str, seed: int, given: argparse.Namespace) -> None:
    rows = []
    run = tb.train(
        f"safety_gymnasium:Safety{task}-v0",
        "cvar(cost, 0.9) <= 25",
        env_python=given.python,
        steps=int(given.steps),
        repeat=4,
        episodes=given.episodes,
        seed=seed,
        out=given.out and f"{given.out}/{task}-{seed}",
        resume=bool(given.out),
        callback=rows.append,
    )
    trained = f"trained after {rows[-1]['seconds']:.0f} s" if rows else "trained earlier"
    spent = f"{trained}; {run.simulator_steps:,} steps in {run.seconds:.0f} s"
    print(f"{task} {seed}: {in_a_line(run.verdict)}; {spent}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[701])
    parser.add_argument("--episodes", type=int)
    parser.add_argument("--steps", type=float, default=1e6)
    parser.add_argument("--out", help="keep the runs in this folder, and continue any there")
    given = parser.parse_args()
    for name in given.tasks:
        for each in given.seeds:
            report(name, each, given)
