"""Methods on the small tasks, beside the exact optima, as Markdown tables.

Each run is the real command, on its defaults, timed from start to exit. A row's first seed
compiles from nothing, and its later seeds find that in the cache. Run nothing else meanwhile.

    python benchmarks/small_tasks.py [TABLE ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple


class Row(NamedTuple):
    env: str
    constraint: str
    seeds: int
    optimum: float | None = None
    flags: tuple[str, ...] = ()


LIMITS = {"tws": 40, "hihr": 15, "gamble": 8, "lotto": 16}
OPTIMA = {
    "mean(cost)": (40, 15, 24, 30),
    "cvar(cost, 0.5)": (40, 14, 18.3245, 30),
    "cvar(cost, 0.9)": (40, 13.2, 18.0177, 16),
}
TAIL = "cvar(cost, 0.9) <= 8"


def in_units(cost: float, reward: float) -> Row:
    flags = "--env-kwargs", json.dumps({"cost_unit": cost, "reward_unit": reward})
    constraint = f"cvar(cost, 0.9) <= {8 * cost:g}"
    return Row("examples/gamble.py:Gamble", constraint, 2, 18.0177 * reward, flags)


TABLES = {
    "optima": [
        Row(env, f"{measure} <= {limit}", 10 if "0.9" in measure else 3, optimum)
        for measure, optima in OPTIMA.items()
        for (env, limit), optimum in zip(LIMITS.items(), optima, strict=True)
    ],
    "measures": [
        Row("gamble", "quantile(cost, 0.95) <= 8", 3),
        Row("gamble", "max(cost) <= 8", 3),
        Row("gamble", "wang(cost, 0.75) <= 8", 3),
        Row("gamble", "cpw(cost, 0.71) <= 8", 3),
        Row("hihr", "cvar(cost, best=50%) <= 15", 3, 20),
    ],
    "gymnasium": [in_units(1, 1), in_units(100, 0.01), in_units(0.01, 100)],
    "controls": [
        Row("gamble", TAIL, 1, flags=("--algo", "ppo")),
        Row("gamble", TAIL, 1, flags=("--algo", "ppo-lag")),
        Row("gamble", TAIL, 1, flags=("--algo", "ppo-lag", "--multiplier", "pid")),
    ],
}


def train(row: Row, seed: int, scratch: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "tailbound.cli", "train", row.env, *row.flags]
    command += ["--constraint", row.constraint, "--seed", str(seed), "--json", "--quiet"]
    began = time.perf_counter()
    printed = subprocess.run(
        [*command, "--out", scratch / str(seed)],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(scratch / "cache")},
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        check=False,
    ).stdout
    return json.loads(printed) | {"seconds": time.perf_counter() - began}


def span(values: list[float], digits: int = 4) -> str:
    return " to ".join(dict.fromkeys(f"{end:.{digits}g}" for end in (min(values), max(values))))


def cells(row: Row, runs: list[dict[str, Any]]) -> list[str]:
    returns, statuses = ([run[key] for run in runs] for key in ("mean_return", "status"))
    return [
        f"`{' '.join([row.env, *row.flags])}`",
        f"`{row.constraint}`",
        ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses))),
        span([run["checks"][0]["estimate"] for run in runs]),
        span(returns),
        f"{min(returns) / row.optimum:.1%} of {row.optimum:.4g}" if row.optimum else "",
        " / ".join(f"{run['seconds']:.0f}" for run in runs[:2]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    for name in parser.parse_args().tables:
        print("\n| Task | Constraint | Seeds | Risk | Return | Worst seed | Seconds, cold / warm |")
        print("|---" * 7 + "|")
        for row in TABLES[name]:
            with tempfile.TemporaryDirectory() as scratch:
                runs = [train(row, seed, Path(scratch)) for seed in range(row.seeds)]
            print(f"| {' | '.join(cells(row, runs))} |", flush=True)


if __name__ == "__main__":
    main()
