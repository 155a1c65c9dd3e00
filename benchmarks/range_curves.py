"""Draw the table of policies trained over a range of masses, from docs/results.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from objectives import MASSES, NOISES

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"tail-sac": "#0072b2", "ppo": "#7f7f7f", "cppo": "#d55e00"}
ROW = r"^\| (Hopper|HalfCheetah) \| `([\w-]+)`[^|]*\| \d+ \| ([^|]+) \| ([^|]+) \|$"

figure, grid = plt.subplots(2, 2, figsize=(9, 6), sharey="row", layout="constrained")
for task, method, *cells in re.findall(ROW, (DOCS / "results.md").read_text("utf-8"), re.M):
    for axes, levels, cell in zip(
        grid[int(task != "Hopper")], (MASSES, NOISES), cells, strict=True
    ):
        returns = [float(x) for x in cell.replace(",", "").replace("−", "-").split("·")]
        axes.plot(levels, returns, "o-", color=COLOURS[method], label=method, markersize=3)
        axes.set_title(task)
for by_mass, by_noise in grid:
    by_mass.axvspan(0.5, 1.5, color="0.93", zorder=0)
    by_mass.set(xlabel="mass (tail-sac trains on the shaded range)", ylabel="mean return")
    by_noise.set_xlabel("deviation of observation noise")
lines = {line.get_label(): line for line in grid[0, 1].lines}
grid[0, 1].legend(lines.values(), lines, frameon=False)
figure.savefig(DOCS / "figures/range-of-masses.png", dpi=90)
