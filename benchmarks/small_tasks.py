"""Methods on the small tasks, beside the exact optima, as Markdown tables.

Each run is the real command, on its defaults. A row's first seed runs alone and compiles from
nothing, and is timed from start to exit, so run nothing else meanwhile. The rest share the cores.

    python benchmarks/small_tasks.py [TABLE ...]
"""

import argparse
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from commands import timed

import tailbound as tb


class Row(NamedTuple):
    env: str
    constraint: str
    seeds: int
    flags: tuple[str, ...] = ()
    optimum: float | None = None
    """By default the solver's."""


LIMITS = {"tws": 40, "hihr": 15, "gamble": 8, "lotto": 16}
TAIL = "cvar(cost, 0.9) <= 8"


def in_units(cost: float, reward: float, seeds: int) -> Row:
    flags = "--env-kwargs", json.dumps({"cost_unit": cost, "reward_unit": reward})
    constraint = f"cvar(cost, 0.9) <= {8 * cost:g}"
    return Row(
        "examples/gamble.py:Gamble",
        constraint,
        seeds,
        flags,
        reward * tb.solve("gamble").mean_return,
    )


TABLES = {
    "optima": [
        Row(env, f"{measure} <= {limit}", 10 if "0.9" in measure else 3)
        for measure in ("cvar(cost, 0.9)", "cvar(cost, 0.5)", "mean(cost)")
        for env, limit in LIMITS.items()
    ],
    "measures": [
        Row("gamble", "quantile(cost, 0.95) <= 8", 3),
        Row("gamble", "max(cost) <= 8", 3),
        Row("gamble", "wang(cost, 0.75) <= 8", 3),
        Row("gamble", "cpw(cost, 0.71) <= 8", 3),
        Row("hihr", "cvar(cost, best=50%) <= 15", 3),
    ],
    "gymnasium": [in_units(1, 1, 3), in_units(100, 0.01, 1), in_units(0.01, 100, 1)],
    "rac": [
        Row(env, f"cvar(cost, 0.9) <= {limit}", seeds, ("--algo", algo))
        for algo, seeds in (("rac", 5), ("rac-paper", 3))
        for env, limit in LIMITS.items()
    ],
    "controls": [
        Row("gamble", TAIL, 1, flags=("--algo", "ppo")),
        Row("gamble", TAIL, 1, flags=("--algo", "ppo-lag")),
        Row("gamble", TAIL, 1, flags=("--algo", "ppo-lag", "--multiplier", "pid")),
    ],
}


def train(row: Row, seed: int, scratch: Path) -> dict[str, Any]:
    flags = ["--constraint", row.constraint, "--seed", str(seed), "--out", f"{scratch}/{seed}"]
    method = () if "--algo" in row.flags else ("--algo", "tail-ppo")
    done = timed(["train", row.env, *method, *row.flags, *flags, "--quiet"], scratch / "cache")
    return done.result | {"seconds": done.seconds}


def every_seed(row: Row) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        first = train(row, 0, Path(scratch))
        return [first, *pool.map(lambda seed: train(row, seed, Path(scratch)), range(1, row.seeds))]


def span(values: list[float], digits: int = 4) -> str:
    return " to ".join(dict.fromkeys(f"{end:.{digits}g}" for end in (min(values), max(values))))


def share_of_optimum(row: Row, mean_return: float) -> str:
    if row.constraint.startswith(("wang", "cpw")):
        return "unknown"
    optimum = row.optimum or tb.solve(row.env, row.constraint).mean_return
    return f"{mean_return / optimum:.1%} of {optimum:.4g}"


def cells(row: Row, runs: list[dict[str, Any]]) -> list[str]:
    returns, statuses = ([run[key] for run in runs] for key in ("mean_return", "status"))
    return [
        f"`{' '.join([row.env, *row.flags])}`",
        f"`{row.constraint}`",
        ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses))),
        span([run["checks"][0]["estimate"] for run in runs]),
        span(returns),
        share_of_optimum(row, min(returns)),
        f"{runs[0]['seconds']:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    for name in parser.parse_args().tables:
        print("\n| Task | Constraint | Seeds | Risk | Return | Worst seed | Seconds |")
        print("|---" * 7 + "|")
        for row in TABLES[name]:
            print(f"| {' | '.join(cells(row, every_seed(row)))} |", flush=True)


if __name__ == "__main__":
    main()
