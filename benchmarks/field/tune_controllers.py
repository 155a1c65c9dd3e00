"""Tune the controller of each task with hidden state, as `tune_rules` does a rule with none.

cd benchmarks && python -m field.tune_controllers
"""

import functools

import numpy as np
from scipy import optimize

import field
from field.tune_rules import FAILING, excess, rounded
from tailbound.risk.grammar import parse

EPISODES, GENERATIONS = 1000, 25


def totals(task: field.FieldTask, controller: object, signal: str) -> np.ndarray:
    env, found = task.env(), np.zeros((EPISODES, 2))
    for seed in range(EPISODES):
        observation, act, paid, lost = env.reset(seed=seed)[0], controller.episode(seed).act, 0, 0
        for _ in range(env.horizon):
            observation, reward, _, _, info = env.step(act(observation))
            paid, lost = paid + reward, lost + info[signal]
        found[seed] = paid, lost
    return found.T


def tune(name: str) -> object:
    task = field.load(name)
    constraint, n = parse(task.constraint), field.verdict_episodes(task.env.horizon)

    @functools.cache
    def score(values: tuple[float, ...]) -> tuple[float, float]:
        returns, losses = totals(task, task.rule._make(values), constraint.total.signal)
        return -returns.mean(), excess(constraint, losses, n, FAILING)

    found = optimize.differential_evolution(
        lambda x: score(rounded(x))[0],
        list(task.search.values()),
        constraints=optimize.NonlinearConstraint(lambda x: score(rounded(x))[1], -np.inf, 0),
        maxiter=GENERATIONS,
        popsize=4,
        recombination=0.9,
        tol=0,
        polish=False,
        rng=np.random.default_rng(0),
    )
    print(f"return {-found.fun:.4g}")
    return task.rule._make(rounded(found.x))


if __name__ == "__main__":
    for each in field.HIDDEN:
        print(each, tune(each))
