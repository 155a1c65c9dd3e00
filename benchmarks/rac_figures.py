"""Figures 2 to 4 of RAC's paper, from our own runs. Runs that exist already are reused.

python benchmarks/rac_figures.py --runs runs/figures --out docs/figures
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import tailbound as tb
from tailbound.envs.tasks import four_room

LEVELS = np.linspace(0, 1, 101)
TWS = {"ξ = 0": "mean(cost) <= 40", "ξ = 0.9": "cvar(cost, 0.9) <= 40"}
AS_IN_THE_PAPER = tb.RAC(tb.Critics(backward="linear"), tb.Learning(linear_policy=True))
METHODS = ("rac", "tail-ppo", "ppo")
MOVES = ("left", "up", "right", "down")


def trained(folder: Path, *arguments: Any, **options: Any) -> tb.Run:
    run = tb.train(*arguments, out=folder, quiet=True, **options)
    check = run.verdict.checks[0]
    print(
        f"{folder.name}: {check.status}, risk {check.estimate:.4g}, "
        f"return {run.verdict.mean_return:.4g}, {run.seconds:.0f} s",
        flush=True,
    )
    return run


def probabilities(policy: tb.Policy, observation: np.ndarray) -> np.ndarray:
    """Of each action at each quantile level, as in training, before any cooling."""
    inputs = np.column_stack([np.tile(observation, (len(LEVELS), 1)), LEVELS])
    return np.asarray(jax.nn.softmax(policy.outputs(inputs)))


def visits(policy: tb.Policy, task: str, episodes: int) -> np.ndarray:
    """The policy's inputs, the observation and then ν, at every step of some episodes."""
    env, rng, rows = gym.make(f"tailbound/{task}-v0"), np.random.default_rng(0), []
    decide, track = jax.jit(tb.Policy.decide), jax.jit(tb.Policy.track)
    for seed in range(episodes):
        (observation, _), carry, ended = env.reset(seed=seed), policy.start(), False
        while not ended:
            noise = rng.standard_normal(policy.distribution.size)
            decision, carry = decide(policy, carry, observation, noise)
            observation, _, _, ended, info = env.step(int(decision.action[0]))
            carry = track(policy, carry, np.array([info["cost"]]))
            rows.append(decision.inputs)
    return np.array(rows)


def small_tasks(runs: dict[str, tb.Run], hihr: tb.Policy) -> Figure:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    costs, choice, needed = figure.subplots(1, 3)
    totals = np.arange(25, 51, 5)
    for offset, (label, run) in zip((-1, 1), runs.items(), strict=True):
        shares = [np.mean(run.verdict.totals["cost"] == total) for total in totals]
        costs.bar(totals + 0.9 * offset, shares, 1.8, label=label)
        choice.plot(LEVELS, probabilities(run.policy, np.eye(5)[3])[:, 0], label=label)
    costs.axvline(40, color="0.3", linestyle=":", label="limit")
    costs.set(
        title="tws: cost of an episode", xlabel="cost", ylabel="share of episodes", xticks=totals
    )
    needed.plot(LEVELS, probabilities(hihr, np.ones(1))[:, 0], color="C1")
    for axes, title in ((choice, "tws: choice at S₃"), (needed, "hihr: choice, at ξ = 0.9")):
        axes.set(title=title, xlabel="quantile level ν", ylim=(-0.02, 1.02))
        axes.set(ylabel="chance of the dearer action")
    costs.legend()
    choice.legend()
    return figure


def training_curves(runs: dict[str, tb.Run]) -> Figure:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    maze, returns, risks = figure.subplots(1, 3, width_ratios=(1, 1.35, 1.35))
    draw_maze(maze, "four-room")
    for name, run in runs.items():
        rows = list(csv.DictReader((run.path / "metrics.csv").read_text().splitlines()))
        steps = [int(row["steps"]) / 1e6 for row in rows]
        for axes, column in ((returns, "return"), (risks, "cvar(cost, 0.5)")):
            axes.plot(steps, [float(row[column]) for row in rows], label=name)
            axes.set(title=column, xlabel="million steps")
    risks.axhline(5, color="0.3", linestyle=":", label="limit")
    returns.set(ylim=(0, None))
    risks.set(ylim=(0, 15))
    figure.legend(*risks.get_legend_handles_labels(), loc="outside right upper")
    return figure


def quantile_levels(policy: tb.Policy) -> Figure:
    """V is the common situation where the levels that are met change the choice the most."""
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    heat, choice = figure.subplots(1, 2)
    inputs, size = visits(policy, "four-room", 100), four_room.SIZE
    rows, columns, levels = inputs[:, :size], inputs[:, size : 2 * size], inputs[:, -1:]
    with np.errstate(invalid="ignore"):
        means = (rows * levels).T @ columns / (rows.T @ columns)
    figure.colorbar(heat.imshow(means, cmap="GnBu", vmin=0, vmax=1, alpha=0.7), label="mean ν")
    draw_maze(heat, "Quantile level, in 100 episodes")
    seen, counts = np.unique(inputs[:, :-1], axis=0, return_counts=True)

    def met(observation: np.ndarray) -> tuple[float, float]:
        there = levels[(inputs[:, :-1] == observation).all(axis=1)]
        return there.min(), there.max()

    def change(observation: np.ndarray) -> float:
        low, high = probabilities(policy, observation)[np.searchsorted(LEVELS, met(observation))]
        return np.abs(high - low).max()

    chosen = max(seen[counts >= 20], key=change)
    choice.axvspan(*met(chosen), color="0.88", label="levels met")
    row, column = chosen[:size].argmax(), chosen[size : 2 * size].argmax()
    box = {"boxstyle": "circle,pad=0.1", "facecolor": "white"}
    heat.text(column, row, "V", ha="center", va="center", weight="bold", bbox=box)
    choice.plot(LEVELS, probabilities(policy, chosen), label=MOVES)
    choice.set(title="Choice at V", xlabel="quantile level ν", ylabel="chance", ylim=(-0.02, 1.02))
    choice.legend()
    return figure


def draw_maze(axes: Axes, title: str) -> None:
    four_room.FourRoom().draw(axes, four_room.MazeState(np.zeros((0, 2)), None, None))
    axes.set(title=title)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/figures"))
    parser.add_argument("--out", type=Path, default=Path("docs/figures"))
    options = parser.parse_args()
    tws = {
        label: trained(options.runs / f"tws-{text[:4]}", "tws", text, algo=AS_IN_THE_PAPER)
        for label, text in TWS.items()
    }
    maze = {name: trained(options.runs / name, "four-room", algo=name) for name in METHODS}
    options.out.mkdir(parents=True, exist_ok=True)
    small_tasks(tws, trained(options.runs / "hihr", "hihr", algo="rac").policy).savefig(
        options.out / "tws.png", dpi=100
    )
    training_curves(maze).savefig(options.out / "four-room-training.png", dpi=100)
    quantile_levels(maze["rac"].policy).savefig(options.out / "four-room-levels.png", dpi=100)


if __name__ == "__main__":
    main()
