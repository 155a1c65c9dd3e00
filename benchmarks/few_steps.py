"""Tasks tried as a new user would, with no setting but the steps.

    python benchmarks/few_steps.py [TASK ...] [--seeds N ...] [--retarget] [--algo NAME] [--limit X]
                                   [--init] [--share X]

By default it runs the field suite, and judges each task's rule beside the run. `--retarget` also
sets each run for half and for twice its limit, and `--limit` trains for another one. `--init`
starts from the rule, and `--share` gives a field task only that share of its steps.
"""

import argparse
import resource
from dataclasses import replace
from typing import Any

import field
import gymnasium as gym
import numpy as np

import tailbound as tb
from tailbound.envs.tasks import gamble, lotto
from tailbound.envs.tasks.car_goal import CarGoal
from tailbound.envs.tasks.point_goal import PointGoal
from tailbound.risk.grammar import parse


class Gamble(gym.Env):
    """The built-in task, as a plain Gymnasium environment."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3)
    bets, horizon = gamble.BETS, 20

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.draws = self.np_random.random(self.horizon).tolist()
        return np.ones(1, np.float32), {}

    def step(self, action: int) -> tuple:
        bet = self.bets[action]
        info = {"cost": bet.cost * (self.draws.pop() < bet.chance)}
        return np.float32([len(self.draws) / self.horizon]), bet.reward, False, not self.draws, info


class Lotto(Gamble):
    bets = lotto.BETS


GOAL = "cvar(cost, 0.9) <= 25", {"steps": 1_000_000, "repeat": 4}
OTHERS = {
    "point-goal": (PointGoal, *GOAL),
    "car-goal": (CarGoal, *GOAL),
    "gamble": (Gamble, gamble.TASK.constraint, {"steps": 40_000}),
    "lotto": (Lotto, lotto.TASK.constraint, {"steps": 200_000}),
    "taxi": ("Taxi-v4", "none", {"episodes": 1000}),
    "halfcheetah": ("halfcheetah-velocity", None, {"steps": 300_000}),
    "hopper": ("hopper-velocity", None, {"steps": 1_000_000}),
}


def in_a_line(verdict: tb.Verdict) -> str:
    returns, risks = verdict.totals["return"], [f"{c.estimate:.4g}" for c in verdict.checks]
    error = returns.std() / len(returns) ** 0.5
    return f"{verdict.status} {verdict.mean_return:.5g} ± {error:.2g} / {', '.join(risks)}"


def report(name: str, seed: int, given: argparse.Namespace) -> None:
    retarget, algo, limit = given.retarget, given.algo, given.limit
    if name in OTHERS:
        (env, constraint, options), rule = OTHERS[name], None
    else:
        env, constraint, rule, _ = field.load(name)
        total = given.share * (200_000 if env.horizon <= 100 else 1_000_000)
        options = {"total_steps": int(total), "init": rule if given.init else None}
    if limit is not None:
        constraint = str(replace(parse(constraint), limit=limit))
    run = tb.train(env, constraint, seed=seed, algo=algo, quiet=True, **options)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    spent = f"{run.simulator_steps:,} steps in all, {run.seconds:.0f} s, {megabytes} MB"
    spent += f", history {run.policy.senses.history}"
    spent += "".join(f"; {note}" for note in run.verdict.notes)
    print(f"{name} {seed}: {run.config['algo']} {in_a_line(run.verdict)}; {spent}", flush=True)
    if rule:  # the same seeds for both, so that a small difference shows
        both = (
            tb.evaluate(p, env, constraint, episodes=1000, seed=seed, quiet=True)
            for p in (run, rule)
        )
        ours, theirs = (verdict.totals["return"] for verdict in both)
        error = (ours - theirs).std() / len(ours) ** 0.5
        print(
            f"    over the rule's {theirs.mean():.5g}: {(ours - theirs).mean():+.3g} ± {error:.2g}"
        )
    for factor in (0.5, 2) if retarget else ():
        old = parse(run.config["constraints"][0])
        new = str(replace(old, limit=factor * old.limit))
        print(f"    {new}: {in_a_line(tb.retarget(run, new, env=env, quiet=True).verdict)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=field.NAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[400, 401, 402])
    parser.add_argument("--retarget", action="store_true")
    parser.add_argument("--algo")
    parser.add_argument("--limit", type=float)
    parser.add_argument("--init", action="store_true")
    parser.add_argument("--share", type=float, default=1)
    arguments = parser.parse_args()
    for task in arguments.tasks:
        for each in arguments.seeds:
            report(task, each, arguments)
