"""Our speed beside that of our peers, as Markdown tables.

    pip install ".[mujoco]" uv
    python benchmarks/speed [cartpole hopper halfcheetah point-goal latency]
                            [--repeats 3] [--cores 2]

Each peer gets an environment of its own from uv, the first time. Entrants take turns on the same
cores, with a new seed at each repeat, so run nothing else meanwhile. Linux only.
"""

import argparse
import os
import statistics
from collections.abc import Sequence

import latency
from stopwatch import Entrant, Timing, time_one

OURS = "ours.py"
RACES = {
    "cartpole": {
        "rejax": Entrant("peer_rejax.py"),
        "ppo": Entrant(OURS, ("cartpole", "ppo")),
        "tail-ppo": Entrant(OURS, ("cartpole", "tail-ppo")),
    },
    "hopper": {
        "Stable-Baselines3": Entrant("peer_sb3.py"),
        "ppo, equal settings": Entrant(OURS, ("hopper-as-sb3", "ppo")),
        "Hopper-v5 alone": Entrant("bare_hopper.py", cores=1),
        "the defaults": Entrant(OURS, ("hopper", "tail-ppo")),
    },
    "halfcheetah": {
        "SBX SAC": Entrant("peer_sbx.py"),
        "tail-sac": Entrant(OURS, ("halfcheetah", "tail-sac")),
    },
    "point-goal": {
        "OmniSafe PPOLag": Entrant("peer_omnisafe.py"),
        "the real simulator alone": Entrant("bare_point_goal.py", cores=1),
        "ppo": Entrant(OURS, ("point-goal", "ppo")),
        "tail-ppo": Entrant(OURS, ("point-goal", "tail-ppo")),
    },
}
RATIOS = {
    "cartpole": [("ppo", "rejax"), ("ppo", "tail-ppo")],
    "hopper": [("ppo, equal settings", "Stable-Baselines3"), ("the defaults", "Hopper-v5 alone")],
    "halfcheetah": [("tail-sac", "SBX SAC")],
    "point-goal": [
        ("tail-ppo", "the real simulator alone"),
        ("tail-ppo", "OmniSafe PPOLag"),
        ("ppo", "tail-ppo"),
    ],
}


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, and the range."""
    low, middle, high = (f"{f(values):,.{digits}f}" for f in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


def row(name: str, timings: list[Timing]) -> str:
    speeds, compiling, cores, megabytes, returns = zip(*timings, strict=True)
    cells = [
        name,
        spread(speeds),
        f"{statistics.median(compiling):.1f}",
        f"{statistics.median(cores):.1f}",
        f"{max(megabytes):,.0f}",
        ", ".join(filter(None, returns)),
    ]
    return f"| {' | '.join(cells)} |"


def race(name: str, repeats: int) -> None:
    timings: dict[str, list[Timing]] = {entrant: [] for entrant in RACES[name]}
    for seed in range(repeats):
        for label, entrant in RACES[name].items():
            timings[label].append(time_one(entrant, seed))
    print(f"\n| {name} | Steps a second | Seconds compiling | Cores busy | Peak MB | Returns |")
    print("|---" * 6 + "|", *(row(*pair) for pair in timings.items()), "", sep="\n")
    for top, bottom in RATIOS[name]:
        ratios = [a.speed / b.speed for a, b in zip(timings[top], timings[bottom], strict=True)]
        print(f"- {top} over {bottom}: {spread(ratios, 2 * (max(ratios) < 100))}", flush=True)


def main() -> None:
    names = [*RACES, "latency"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=names, metavar="NAME")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(names)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    for name in options.names:
        if name in RACES:
            race(name, options.repeats)
        else:
            print("\n| Wait | Median and range |\n|---|---|")
            for what, values in latency.measure(options.repeats).items():
                print(f"| {what} | {spread(values, 2)} |")


main()
