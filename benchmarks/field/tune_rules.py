"""Tune each field task's rule by differential evolution on common seeds, and judge it on others.

The search plays a private copy of the task's own file, whose scalar functions are replaced by those
of JAX, so that one compiled call plays every episode. It is checked against the plain task.

    cd benchmarks && python -m field.tune_rules [task ...]
"""

import functools
import importlib.util
import math
import sys
from collections.abc import Callable
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats

import field
import tailbound as tb
from tailbound.risk.constraint import Constraint
from tailbound.risk.grammar import parse_all

SAMPLES = 10  # The search plays this many verdicts' worth of episodes.
FAILING = 0.1  # This share of verdicts may fall short of "met".
GENERATIONS, POPULATION = 45, 30
BATCHED = {
    "min": lambda *values: functools.reduce(jnp.minimum, values),
    "max": lambda *values: functools.reduce(jnp.maximum, values),
    "float": lambda value: value,
    "int": lambda value: value,
    "round": jnp.round,
    "math": jnp,
    "np": SimpleNamespace(array=lambda values, _: values, float32=None, int64=None),
}

Player = Callable[[np.ndarray], np.ndarray]


def plain_return(task: field.FieldTask, seed: int) -> float:
    env, total, over = task.env(), 0.0, False
    observation, _ = env.reset(seed=seed)
    while not over:
        observation, reward, terminated, truncated, _ = env.step(task.rule(observation))
        total, over = total + reward, terminated or truncated
    return total


def player(name: str, seeds: range) -> Player:
    """A function from parameters to totals: a row of returns, then a row for each constraint."""
    task = field.load(name)
    totals = [constraint.total for constraint in parse_all(task.constraint)]
    spec = importlib.util.find_spec(task.env.__module__)
    copy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    vars(copy).update(BATCHED)
    env, starts = task.env(), []
    for seed in seeds:
        env.reset(seed=seed)
        state = {k: v for k, v in vars(env).items() if isinstance(v, int | float | list)}
        starts.append({k: np.float32(v) for k, v in state.items() if k != "t" and k[0] != "_"})
    start = {k: jnp.asarray(np.stack([s[k] for s in starts], axis=-1)) for k in starts[0]}

    @jax.jit
    def play(values: jax.Array, start: dict[str, jax.Array]) -> jax.Array:
        def step(carry: tuple, t: jax.Array) -> tuple[tuple, None]:
            state, alive, returns, sums = carry
            batch = object.__new__(getattr(copy, task.env.__name__))
            vars(batch).update(state, t=t)
            action = copy.rule(batch._observe(), **dict(zip(task.search, values, strict=True)))
            _, reward, ended, _, info = batch.step(action)
            readings = [alive * (info | {"return": reward})[total.signal] for total in totals]
            sums = [
                jnp.maximum(so_far, reading) if total.kind == "peak" else so_far + reading
                for total, so_far, reading in zip(totals, sums, readings, strict=True)
            ]
            state = {k: jnp.asarray(getattr(batch, k), jnp.float32) for k in state}
            return (state, alive * (1 - ended), returns + alive * reward, sums), None

        zero = jnp.zeros(len(seeds))
        first = (start, zero + 1, zero, [zero] * len(totals))
        (_, _, returns, sums), _ = jax.lax.scan(step, first, jnp.arange(env.horizon))
        return jnp.stack([returns, *sums])

    def totals_under(values: np.ndarray) -> np.ndarray:
        return np.asarray(play(np.float32(values), start), float)

    # A few episodes may differ, where float32 rounds to the other side of a threshold.
    plain = [plain_return(task, seed) for seed in seeds[:7]]
    agree = np.isclose(totals_under(task.rule.__defaults__)[0, :7], plain, rtol=1e-3)
    if agree.mean() < 0.5:
        raise RuntimeError(f"The batched copy of {name} does not play as the task does.")
    return totals_under


def excess(constraint: Constraint, totals: np.ndarray, n: int, failing: float) -> float:
    """How far past the limit, relatively, all but `failing` of the bounds from n episodes stay.

    A chance is worked out exactly. A CVaR has a normal approximation, with the pseudo-episode.
    """
    losses, limit = np.sort(constraint.losses(totals)), constraint.allowed
    if constraint.counts_episodes:
        most = stats.binom.ppf(0.05, n, limit) - 1
        return constraint.risk(totals) / stats.beta.ppf(failing, most + 1, n - most) - 1
    share, copies = constraint.tail_share, len(losses) // n
    pseudo = 2 * losses[-copies] - losses[-10 * copies]
    edge = np.quantile(losses, 1 - share)
    beyond = np.maximum(np.append(losses, [pseudo] * copies) - edge, 0) / share
    noise = (stats.norm.isf(0.05) + stats.norm.isf(failing)) * beyond.std() / math.sqrt(n)
    return (edge + beyond.mean() + noise - limit) / abs(limit)


def tune(name: str, play: Player, constraints: tuple[Constraint, ...]) -> dict[str, float]:
    """The parameters of highest mean return that reliably keep these constraints."""
    task = field.load(name)
    n = field.verdict_episodes(task.env.horizon)

    @functools.cache
    def score(*values: float) -> tuple[float, float]:
        returns, *rows = play(np.array(values))
        pairs = zip(constraints, rows, strict=False)
        over = [excess(c, row, n, FAILING / len(constraints)) for c, row in pairs]
        return -returns.mean(), max(over, default=0.0)

    def rounded(values: np.ndarray) -> list[float]:
        return [float(f"{value:.4g}") for value in values]

    found = optimize.differential_evolution(
        lambda values: score(*rounded(values))[0],
        list(task.search.values()),
        constraints=optimize.NonlinearConstraint(lambda x: score(*rounded(x))[1], -np.inf, 0),
        maxiter=GENERATIONS,
        popsize=POPULATION // len(task.search),
        recombination=0.9,
        tol=0,
        polish=False,
        rng=0,
    )
    return dict(zip(task.search, rounded(found.x), strict=True))


def main(names: list[str]) -> None:
    for name in names:
        task = field.load(name)
        n = field.verdict_episodes(task.env.horizon)
        for label, limits, size in (("limited", task.constraint, SAMPLES), ("free", [], 1)):
            found = tune(name, player(name, range(size * n)), parse_all(limits))
            rule = functools.partial(task.rule, **found)
            verdict = tb.evaluate(rule, task.env, task.constraint, episodes=n, quiet=True)
            print(f"{name}, {label}: {found}\n{verdict}\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [*field.TUNING, *field.HELD_OUT])
