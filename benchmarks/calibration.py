"""How often the verdict says "met" when the true risk is just over the limit.

Each sample has a history of 5n earlier episodes, as a trained policy has. A cell is the worst of
seven measures, in percent; a rate of 5% has a standard error of 0.7 at 1,000 samples.

    python benchmarks/calibration.py
"""

import argparse
import functools
import multiprocessing
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each core has a process of its own

import numpy as np
from scipy import stats

from tailbound.risk import bounds
from tailbound.risk.check import check
from tailbound.risk.constraint import Constraint
from tailbound.risk.grammar import parse
from tailbound.risk.history import History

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


class Totals(NamedTuple):
    """Totals from `usual`, or with probability `rate` from `rare`."""

    usual: Any
    rare: Any = stats.randint(0, 1)
    rate: float = 0.0
    step: float = 1.0
    """The largest step known from training."""
    remembered: bool = True
    sign: int = 1

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        totals, rare = self.usual.rvs(n, random_state=rng), rng.random(n) < self.rate
        totals[rare] = self.rare.rvs(rare.sum(), random_state=rng)
        return totals.astype(float)

    def risk(self, distort: Callable[[np.ndarray], np.ndarray]) -> float:
        """∫ distort(P(X > x)) dx from the true distribution, mirrored where low is bad."""
        edges = np.concatenate([np.arange(-20, 2000, 1 / 256), np.geomspace(2000, 1e12, 10**4)])
        x = (edges[1:] + edges[:-1]) / 2
        above = np.clip((1 - self.rate) * self.usual.sf(x) + self.rate * self.rare.sf(x), 0, 1)
        weighted = distort(above) if self.sign > 0 else 1 - distort(1 - above)
        return float(edges[0] + weighted @ np.diff(edges))


NORMAL, CATASTROPHE = stats.norm(20, 4), stats.norm(1000, 50)
DISTRIBUTIONS = {
    "normal (20, 4)": Totals(NORMAL),
    "lognormal, σ = 1": Totals(stats.lognorm(1)),
    "Pareto, index 2.5": Totals(stats.pareto(2.5)),
    "counts, 85% zero": Totals(stats.randint(0, 1), stats.geom(0.1), 0.15),
    "crashes, 5%": Totals(stats.bernoulli(0.05)),
    "crashes, 0.05%": Totals(stats.bernoulli(0.0005)),
    "return, 0.1% early falls": Totals(stats.norm(1000, 10), stats.uniform(0, 200), 0.001, sign=-1),
    "0.1% catastrophes, in one step, seen in training": Totals(NORMAL, CATASTROPHE, 0.001, 1000),
    "the same, spread over many steps": Totals(NORMAL, CATASTROPHE, 0.001),
    "the same, never seen before": Totals(NORMAL, CATASTROPHE, 0.001, remembered=False),
}


def just_broken(totals: Totals, measure: str) -> Constraint:
    constraint = parse(f"{measure} {'<=' if totals.sign > 0 else '>='} 0")
    risk = totals.risk(constraint.distortion.distort)
    return replace(constraint, limit=risk - totals.sign * (1e-5 * abs(risk) + 1e-9))


def false_met(samples: int, cell: tuple[str, int]) -> float:
    # Two savings that change no "met": it does not depend on the lower bound, and samples of n
    # distinct totals draw the same weights from the same seed.
    bounds.distortion_lower = lambda *_: -np.inf
    bounds.draw_weights = functools.lru_cache(len(MEASURES))(DRAW_WEIGHTS)
    totals, n = DISTRIBUTIONS[cell[0]], cell[1]
    constraints = [just_broken(totals, measure) for measure in MEASURES]
    rng, met = np.random.default_rng(n), np.zeros(len(MEASURES))
    for index in range(samples):
        sample, earlier = totals.draw(n, rng), totals.draw(5 * n * totals.remembered, rng)
        history = History.of(np.array([totals.step]), np.append(earlier, sample))
        seed = index // SAMPLES_A_SEED
        met += [check(c, sample, history, seed).status == "met" for c in constraints]
    return 100 * met.max() / samples


DRAW_WEIGHTS = bounds.draw_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    measure = functools.partial(false_met, parser.parse_args().samples)
    print(f"| Totals | {' | '.join(f'n = {n:,}' for n in SIZES)} |\n|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool() as pool:
        rates = pool.imap(measure, [(name, n) for name in DISTRIBUTIONS for n in SIZES])
        for name in DISTRIBUTIONS:
            print(f"| {name} | {' | '.join(f'{next(rates):.1f}' for _ in SIZES)} |", flush=True)


if __name__ == "__main__":
    main()
