"""Tune each field task's rule by differential evolution on common seeds, and judge it on others.

The search plays a private copy of the task's own file, whose scalar functions are replaced by those
of JAX, so that one compiled call plays every episode. It is checked against the plain task.

    cd benchmarks && python -m field.tune_rules [task ...]
"""

import functools
import importlib.util
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats

import field
import tailbound as tb
from tailbound.risk.constraint import Constraint
from tailbound.risk.forecast import forecast
from tailbound.risk.grammar import parse_all
from tailbound.risk.history import History

SEARCHED, HELD_BACK = 8, 40  # verdicts' worth of episodes, for the search and for its margins
FAILING = 0.1  # This share of verdicts may fall short of "met".
SPARE = 0.005  # The search aims this much inside a limit, so that its rounds come to an end.
POPULATION = 30
ROUNDS, REPAIRS = (12, 14, 14), (6, 6, 6, 6)  # generations
NUDGES = (0.04, 0.02, 0.01, 0.005)  # shares of a range
BATCHED = {
    "min": lambda *values: functools.reduce(jnp.minimum, values),
    "max": lambda *values: functools.reduce(jnp.maximum, values),
    "float": lambda value: value,
    "int": lambda value: value,
    "round": jnp.round,
    "math": jnp,
    "np": SimpleNamespace(array=lambda values, _: values, float32=None, int64=None),
}
LEVELS = {"peak": (jnp.maximum, -math.inf), "lowest": (jnp.minimum, math.inf)}  # with their starts

Player = Callable[[Sequence[float]], np.ndarray]


def plain_return(task: field.FieldTask, seed: int) -> float:
    env, total, over = task.env(), 0.0, False
    observation, _ = env.reset(seed=seed)
    while not over:
        observation, reward, terminated, truncated, _ = env.step(task.rule(observation))
        total, over = total + reward, terminated or truncated
    return total


def player(name: str, seeds: range) -> Player:
    """A function from parameters to rows: returns, each constraint's totals, and largest steps."""
    task = field.load(name)
    totals = [constraint.total for constraint in parse_all(task.constraint)]
    combiners, empties = zip(*(LEVELS.get(t.kind, (jnp.add, 0.0)) for t in totals), strict=True)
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
            state, alive, returns, sums, steps = carry
            batch = object.__new__(getattr(copy, task.env.__name__))
            vars(batch).update(state, t=t)
            action = copy.rule(batch._observe(), **dict(zip(task.search, values, strict=True)))
            _, reward, ended, _, info = batch.step(action)
            readings = [alive * (info | {"return": reward})[total.signal] for total in totals]
            sums = [
                jnp.where(alive, combine(so_far, reading), so_far)
                for combine, so_far, reading in zip(combiners, sums, readings, strict=True)
            ]
            steps = [jnp.maximum(s, abs(r)) for s, r in zip(steps, readings, strict=True)]
            state = {k: jnp.asarray(getattr(batch, k), jnp.float32) for k in state}
            return (state, alive * (1 - ended), returns + alive * reward, sums, steps), None

        zero = jnp.zeros(len(seeds))
        first = (start, zero + 1, zero, [zero + empty for empty in empties], [zero] * len(totals))
        (_, _, returns, sums, steps), _ = jax.lax.scan(step, first, jnp.arange(env.horizon))
        return jnp.stack([returns, *sums, *steps])

    def totals_under(values: Sequence[float]) -> np.ndarray:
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


def measured_excess(task: field.FieldTask, played: np.ndarray) -> np.ndarray:
    """The same for each constraint from the verdict's own bound, which allows for heavy tails."""
    n, constraints = field.verdict_episodes(task.env.horizon), parse_all(task.constraint)
    failing, over = FAILING / len(constraints), []
    for c, totals, steps in zip(constraints, *np.split(played[1:], 2), strict=True):
        if c.counts_episodes:
            over.append(excess(c, totals, n, failing))
            continue
        samples = zip(totals.reshape(-1, n), steps.reshape(-1, n), strict=True)
        uppers = [forecast(c, x, History.of(step, x), n).upper for x, step in samples]
        over.append((np.quantile(uppers, 1 - failing) - c.allowed) / abs(c.allowed))
    return np.array(over)


def rounded(values: Sequence[float]) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values)


def polish(task: field.FieldTask, play: Player, best: tuple[float, ...]) -> tuple[float, ...]:
    """Nudge one parameter at a time, first to keep the limits and then to raise the return."""
    lows, highs = np.array(list(task.search.values())).T
    played = play(best)
    over, mean = max(0, *measured_excess(task, played)), played[0].mean()
    for size, axis, sign in itertools.product(NUDGES, np.diag(highs - lows), (-1, 1)):
        tried = rounded(np.clip(best + sign * size * axis, lows, highs))
        played = play(tried)
        if over > 0 or played[0].mean() > mean:
            result = max(0, *measured_excess(task, played)), played[0].mean()
            if (result[0], -result[1]) < (over, -mean):
                best, (over, mean) = tried, result
    if over > 0:
        print(f"The best parameters found are still {over:.1%} past a limit.")
    return best


def tune(name: str, limited: bool) -> dict[str, float]:
    """The parameters of highest mean return; if `limited`, of those that reliably keep the limits.

    After each round, other episodes show how far `excess` is out, and the next allows for that.
    """
    task = field.load(name)
    n, constraints = field.verdict_episodes(task.env.horizon), parse_all(task.constraint)
    count, failing = len(constraints), FAILING / len(constraints)
    play = player(name, range(SEARCHED * n if limited else n))

    @functools.cache
    def score(values: tuple[float, ...]) -> tuple[float, np.ndarray]:
        returns, *rows = play(values)
        pairs = zip(constraints, rows[:count], strict=True) if limited else ()
        return -returns.mean(), np.array([excess(c, row, n, failing) for c, row in pairs])

    search = functools.partial(
        optimize.differential_evolution,
        lambda x: score(rounded(x))[0],
        list(task.search.values()),
        popsize=POPULATION // len(task.search),
        recombination=0.9,
        tol=0,
        polish=False,
        rng=np.random.default_rng(0),
    )
    if not limited:
        return dict(zip(task.search, rounded(search(maxiter=sum(ROUNDS)).x), strict=True))

    held_back = player(name, range(SEARCHED * n, (SEARCHED + HELD_BACK) * n))
    population, margins = "latinhypercube", np.zeros(count)
    for done, generations in enumerate(ROUNDS + REPAIRS, 1):
        limits = optimize.NonlinearConstraint(lambda x: score(rounded(x))[1], -np.inf, -margins)
        found = search(maxiter=generations, constraints=limits, init=population)
        best, population = rounded(found.x), found.population
        over = measured_excess(task, held_back(best))
        if done >= len(ROUNDS) and over.max() <= 0:
            break
        margins = over - score(best)[1] + SPARE
    return dict(zip(task.search, polish(task, held_back, best), strict=True))


def main(names: list[str]) -> None:
    for name in names:
        task = field.load(name)
        n = field.verdict_episodes(task.env.horizon)
        for limited in (True, False):
            found = tune(name, limited)
            rule = functools.partial(task.rule, **found)
            verdict = tb.evaluate(rule, task.env, task.constraint, episodes=n, quiet=True)
            print(f"{name}, {'limited' if limited else 'free'}: {found}\n{verdict}\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [*field.TUNING, *field.HELD_OUT])
