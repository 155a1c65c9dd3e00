"""Risks as objectives, on the defaults.

    python benchmarks/objectives.py [TASK ...] [--seeds N ...] [--algo NAME] [--steps N]

The small tasks are set beside their exact optima, `hedge` beside its rules, and the robots are
trained over a range of masses and then stressed. `ppo` and `cppo` train at the usual mass alone.
"""

import argparse
from typing import Any

import tailbound as tb
from tailbound.envs.tasks import hedge

SMALL = {
    "return": ("invest", "none", "maximise cvar(return, 0.9)"),
    "return-limited": ("invest", "mean(return) >= 50", "maximise cvar(return, 0.9)"),
    "cost-limited": ("gamble", "mean(return) >= 20", "minimise cvar(cost, 0.9)"),
    "rare-cost-limited": ("lotto", "mean(return) >= 22", "minimise cvar(cost, 0.9)"),
}
ROBOTS = {"hopper": "Hopper-v5", "halfcheetah": "HalfCheetah-v5"}
MASSES = 0.3, 0.5, 0.625, 0.75, 1, 1.25, 1.5, 1.75, 2
NOISES = 0.01, 0.025, 0.05, 0.1


def small(name: str, **options: Any) -> None:
    env, constraint, objective = SMALL[name]
    run = tb.train(env, constraint, objective=objective, **options)
    best = tb.solve(env, constraint, objective=objective).objective.estimate
    print(f"{_in_a_line(name, run)}; the optimum is {best:.5g}", flush=True)


def hedged(name: str, **options: Any) -> None:
    run = tb.train("hedge", baseline=hedge.band, **options)
    band = run.verdict.baseline.verdict.objective.estimate
    print(f"{_in_a_line(name, run)}; the band gets {band:.4g}", flush=True)


def robot(name: str, **options: Any) -> None:
    if options["algo"] not in ("ppo", "cppo"):
        options |= {"objective": "maximise cvar(return, 0.8)", "randomise": {"mass": (0.5, 1.5)}}
        options["steps"] = options["steps"] or 3_000_000
    run = tb.train(ROBOTS[name], episodes=100, **options)
    print(_in_a_line(name, run), flush=True)
    for perturb, levels in ("mass", MASSES), ("noise", NOISES):
        stress = tb.stress(run, perturb, levels, episodes=16, quiet=True)
        print(f"    {perturb}:", *(f"{at.level:g}: {at.mean_return:.0f}" for at in stress.levels))


def _in_a_line(name: str, run: tb.Run) -> str:
    found, config = run.verdict.objective, run.config
    return (
        f"{name} {config['seed']}: {config['algo']}, {run.steps:,} steps, {run.seconds:.0f} s: "
        f"{run.verdict.status}, {found.estimate:.5g} ({found.lower:.5g} to {found.upper:.5g})"
    )


TASKS = dict.fromkeys(SMALL, small) | {"hedge": hedged} | dict.fromkeys(ROBOTS, robot)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*SMALL, "hedge"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[600])
    parser.add_argument("--algo")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--out", help="a folder for the runs, of which a report draws the curves")
    given = parser.parse_args()
    for task in given.tasks:
        for seed in given.seeds:
            out = given.out and f"{given.out}/{task}-{given.algo}-{seed}"
            TASKS[task](task, seed=seed, algo=given.algo, steps=given.steps, out=out, quiet=True)
