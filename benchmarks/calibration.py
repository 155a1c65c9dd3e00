"""How often the verdict says "met" when the true risk is just over the limit.

Each sample has a history of 5n earlier episodes, as a trained policy has. A cell is the worst of
seven measures, in percent; a rate of 5% has a standard error of 0.7 at 1,000 samples. Where the
true risk is infinite, the limit is 10¹². With `--room 3` the limit is three times the true risk,
and a cell is how often the least often met measure is rightly met.

    python benchmarks/calibration.py
"""

import argparse
import functools
import math
import multiprocessing
import os
import re
from dataclasses import replace
from typing import Any, NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each core has a process of its own

import numpy as np
from scipy import stats

from tailbound.risk import bounds, tail
from tailbound.risk.check import check
from tailbound.risk.constraint import Constraint
from tailbound.risk.grammar import parse
from tailbound.risk.history import History
from tailbound.risk.measures import Cpw, Distortion

SIZES = (100, 1_000, 10_000)
MEASURES = (
    "mean(cost)",
    "cvar(cost, 0.5)",
    "cvar(cost, 0.9)",
    "cvar(cost, 0.99)",
    "wang(cost, 0.75)",
    "cpw(cost, 0.71)",
    "cvar(cost, best=50%)",
)
SAMPLES_A_SEED = 500
HUGE = 1e12


class Totals(NamedTuple):
    """Totals from `usual`, or with probability `rate` from `rare`."""

    usual: Any
    rare: Any = stats.randint(0, 1)
    rate: float = 0.0
    step: float = 1.0
    """The largest step known from training."""
    remembered: bool = True
    sign: int = 1
    index: float = math.inf
    """The α of a tail that falls as x^(−α)."""

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        totals, rare = self.usual.rvs(n, random_state=rng), rng.random(n) < self.rate
        totals[rare] = self.rare.rvs(rare.sum(), random_state=rng)
        return totals.astype(float)

    def chance_over(self, losses: np.ndarray) -> np.ndarray:
        usual, rare = (
            part.sf(losses) if self.sign > 0 else part.cdf(-losses)
            for part in (self.usual, self.rare)
        )
        return np.clip((1 - self.rate) * usual + self.rate * rare, 0, 1)

    def risk(self, measure: Distortion) -> float:
        """∫ distort(P(loss > x)) − [x < 0] dx from the true distribution, as a loss."""
        if self.index * (measure.beta if isinstance(measure, Cpw) else 1) <= 1:
            return math.inf
        edges = np.concatenate([np.arange(0, 2000, 1 / 256), np.geomspace(2000, 1e140, 10**5)])
        x = (edges[1:] + edges[:-1]) / 2
        above, below = (measure.distort(self.chance_over(side)) for side in (x, -x))
        return float((above - (1 - below)) @ np.diff(edges))


NORMAL, CATASTROPHE = stats.norm(20, 4), stats.norm(1000, 50)
DISTRIBUTIONS = {
    "normal (20, 4)": Totals(NORMAL),
    "lognormal, σ = 1": Totals(stats.lognorm(1)),
    "lognormal, σ = 2": Totals(stats.lognorm(2)),
    "Pareto, index 2.5": Totals(stats.pareto(2.5), index=2.5),
    "infinite variance: Pareto, index 2": Totals(stats.pareto(2), index=2),
    "infinite variance: Pareto, index 1.5": Totals(stats.pareto(1.5), index=1.5),
    "infinite variance: Pareto, index 1.1": Totals(stats.pareto(1.1), index=1.1),
    "infinite variance: Student's return, index 2": Totals(stats.t(2), sign=-1, index=2),
    "infinite variance: normal, with 10% Pareto of index 1.5": Totals(
        NORMAL, stats.pareto(1.5, scale=20), 0.1, index=1.5
    ),
    "counts, 85% zero": Totals(stats.randint(0, 1), stats.geom(0.1), 0.15),
    "crashes, 5%": Totals(stats.bernoulli(0.05)),
    "crashes, 0.05%": Totals(stats.bernoulli(0.0005)),
    "return, 0.1% early falls": Totals(stats.norm(1000, 10), stats.uniform(0, 200), 0.001, sign=-1),
    "0.1% catastrophes, in one step, seen in training": Totals(NORMAL, CATASTROPHE, 0.001, 1000),
    "the same, spread over many steps": Totals(NORMAL, CATASTROPHE, 0.001),
    "the same, never seen before": Totals(NORMAL, CATASTROPHE, 0.001, remembered=False),
}


def limited(totals: Totals, measure: str, room: float | None) -> Constraint:
    constraint = parse(f"{measure} {'<=' if totals.sign > 0 else '>='} 0")
    risk = min(totals.risk(constraint.distortion), HUGE)
    change = (room - 1) * abs(risk) if room else -(1e-5 * abs(risk) + 1e-9)
    return replace(constraint, limit=totals.sign * (risk + change))


def percent_met(options: argparse.Namespace, cell: tuple[str, int]) -> float:
    # Three savings that change no "met": it does not depend on the lower bound, samples of n
    # distinct totals draw the same weights from the same seed, and measures share a sample's tail.
    bounds.distortion_lower = lambda *_: -np.inf
    bounds.draw_weights = functools.lru_cache(len(options.measures))(DRAW_WEIGHTS)
    totals, n = DISTRIBUTIONS[cell[0]], cell[1]
    constraints = [limited(totals, measure, options.room) for measure in options.measures]
    rng, met = np.random.default_rng(n), np.zeros(len(constraints))
    for index in range(options.samples):
        sample, earlier = totals.draw(n, rng), totals.draw(5 * n * totals.remembered, rng)
        history = History.of(np.array([totals.step]), np.append(earlier, sample))
        fit = functools.cache(functools.partial(HEAVY_TAIL, np.sort(totals.sign * sample)))
        tail.heavy_tail = lambda _, *options, fit=fit: fit(*options)
        seed = index // SAMPLES_A_SEED
        met += [check(c, sample, history, seed).status == "met" for c in constraints]
    return 100 * (met.min() if options.room else met.max()) / options.samples


DRAW_WEIGHTS, HEAVY_TAIL = bounds.draw_weights, tail.heavy_tail


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--measures", nargs="+", default=MEASURES)
    parser.add_argument("--rows", default="", help="a pattern that a row's name must hold")
    parser.add_argument("--room", type=float, help="the limit, as a multiple of the true risk")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    names = [name for name in DISTRIBUTIONS if re.search(options.rows, name)]
    print(f"| Totals | {' | '.join(f'n = {n:,}' for n in SIZES)} |\n|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(options.processes) as pool:
        cells = [(name, n) for name in names for n in SIZES]
        rates = pool.imap(functools.partial(percent_met, options), cells)
        for name in names:
            print(f"| {name} | {' | '.join(f'{next(rates):.1f}' for _ in SIZES)} |", flush=True)


if __name__ == "__main__":
    main()
