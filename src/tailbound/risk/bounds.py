"""One-sided confidence bounds on a risk, from a sample of losses."""

import numpy as np
from scipy.special import bdtr, betaincinv

from tailbound.risk.measures import Distortion, Floats, rank_weights

ALPHA = 0.05
DRAWS = 4000
KEPT_AT_EACH_END = 500
MERGED_RUNS = 1000
NUMBERS_IN_A_CACHE = 2**15


def chance_upper(count: float, n: float, alpha: float = ALPHA) -> float:
    """Clopper and Pearson's (1934) upper bound on a probability, from `count` of `n`."""
    return 1.0 if count >= n else float(betaincinv(count + 1, n - count, 1 - alpha))


def chance_lower(count: float, n: float, alpha: float = ALPHA) -> float:
    return 1 - chance_upper(n - count, n, alpha)


def quantile_upper(ordered: Floats, share: float, alpha: float = ALPHA) -> float | None:
    """The lowest sample above which Clopper–Pearson allows at most `share` of all losses."""
    n = len(ordered)
    counts_that_pass = int(np.sum(bdtr(np.arange(n), n, share) <= alpha))
    return float(ordered[n - counts_that_pass]) if counts_that_pass else None


def quantile_lower(ordered: Floats, share: float, alpha: float = ALPHA) -> float | None:
    mirrored = quantile_upper(-ordered[::-1], 1 - share, alpha)
    return None if mirrored is None else -mirrored


def top_spread(ordered: Floats) -> float:
    """xₙ − xₙ₋₉: how fast the worst losses are still growing."""
    return float(ordered[-1] - ordered[-min(10, len(ordered))])


def worse_than_seen(ordered: Floats, step: float, recent_worst: float) -> float:
    """x⁺ = max(xₙ + max(xₙ − xₙ₋₉, step), recent worst), the upper bound's pseudo-episode."""
    return max(float(ordered[-1]) + max(top_spread(ordered), step), recent_worst)


def better_than_seen(ordered: Floats, step: float, never_negative: bool) -> float:
    """x⁻ = x₁ − max(x₁₀ − x₁, step), the lower bound's pseudo-episode."""
    value = -worse_than_seen(-ordered[::-1], step, -np.inf)
    return max(value, 0.0) if never_negative else value


def distortion_upper(
    measure: Distortion,
    losses: Floats,
    pseudo: Floats,
    seed: int,
    weight: float = 1.0,
    draws: int = DRAWS,
    alpha: float = ALPHA,
) -> Floats:
    """The 95th percentile of the risk under a Bayesian bootstrap (Rubin, 1981), for each `pseudo`.

    The plain bootstrap cannot imagine a loss worse than the sample's worst, so one
    pseudo-episode is added above it. Each loss counts as `weight` episodes, which turns a
    small sample into a forecast for a larger one.
    """
    values, counts = atoms(losses)
    weights = draw_weights(measure, (*(weight * counts), 1.0), seed, draws)
    risks = (weights[:, :-1] @ values)[:, None] + weights[:, -1:] * pseudo
    return np.quantile(risks, 1 - alpha, axis=0)


def distortion_lower(
    measure: Distortion, losses: Floats, pseudo: float, seed: int, alpha: float = ALPHA
) -> float:
    values, counts = atoms(losses)
    weights = draw_weights(measure, (1.0, *counts), seed, DRAWS)
    return np.quantile(weights @ np.append(pseudo, values), alpha).item()


def draw_weights(measure: Distortion, counts: tuple[float, ...], seed: int, draws: int) -> Floats:
    """Rank weights under Dirichlet(counts) probabilities: a row a draw."""
    rng, shapes, weights = (
        np.random.default_rng(seed),
        np.array(counts),
        np.empty((draws, len(counts))),
    )
    for rows in np.array_split(weights, -(-weights.size // NUMBERS_IN_A_CACHE)):
        rows[:] = rank_weights(measure, rng.standard_gamma(shapes, rows.shape))
    return weights


def atoms(losses: Floats) -> tuple[Floats, Floats]:
    """Distinct losses and their counts. Past 2,000, neighbours in the middle are merged."""
    values, counts = np.unique(losses, return_counts=True)
    size, kept = len(values), KEPT_AT_EACH_END
    if size <= 2 * kept + MERGED_RUNS:
        return values, counts.astype(float)
    middle = np.linspace(kept, size - kept, MERGED_RUNS, endpoint=False).astype(int)
    starts = np.concatenate([np.arange(kept), middle, np.arange(size - kept, size)])
    merged = np.add.reduceat(counts, starts).astype(float)
    return np.add.reduceat(values * counts, starts) / merged, merged
