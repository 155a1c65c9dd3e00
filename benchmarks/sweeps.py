"""One sweep on one worker, on two, and on a Ray cluster that loses one; and checking a large sweep.

Run nothing else meanwhile. The cluster needs Linux and the extra `ray`.

    python benchmarks/sweeps.py [workers] [ray] [checking]
"""

import os
import sys
import tempfile
from pathlib import Path

from commands import start, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from ray_cluster import kill_a_trainer, two_nodes

GAMBLE = Path(__file__).resolve().parents[1] / "examples/gamble.py"
UNITS = ", ".join(f"{{ cost_unit = {unit} }}" for unit in range(1, 1001))
STUDY = "studies/gamble.toml"
LARGE = {
    "100 groups of 100 seeds": f"""
        envs = ["tws", "hihr", "gamble", "lotto", "four-room"]
        algos = ["tail-ppo", "ppo-lag", "rac", "ppo"]
        constraints = {[f"mean(cost) <= {limit}" for limit in range(5, 10)]}
        seeds = {list(range(100))}""",
    "10,000 different settings": f"""
        envs = ["gamble"]
        constraints = {[f"mean(cost) <= {limit}" for limit in range(1, 101)]}
        learning_rate = {[rate / 10**4 for rate in range(1, 101)]}""",
    "1,000 different environments": f"""
        envs = ['{GAMBLE}:Gamble']
        env_kwargs = [{UNITS}]
        seeds = {list(range(10))}""",
}


def results(out: Path) -> dict[Path, bytes]:
    names = ("policy.safetensors", "episodes.csv", "results.md")
    return {path.relative_to(out): path.read_bytes() for name in names for path in out.rglob(name)}


def locally(scratch: Path, name: str, workers: int) -> float:
    flags = ["--out", str(scratch / name), "--workers", str(workers), "--quiet"]
    done = timed(["sweep", STUDY, *flags], scratch / "cache")
    print(f"{name}: {done.seconds:.0f} s, {done.cores:.2f} cores busy", flush=True)
    return done.seconds


def workers(scratch: Path) -> None:
    ratio = locally(scratch, "one worker", 1) / locally(scratch, "two workers", 2)
    same = results(scratch / "one worker") == results(scratch / "first")
    print(f"two are {ratio:.2f} times as fast as one; the same bytes: {same}", flush=True)


def ray(scratch: Path) -> None:
    out = scratch / "ray"
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(scratch / "cache")
    with two_nodes() as (address, cluster):
        flags = ["--out", str(out), "--on", "ray", "--address", address, "--quiet"]
        sweep = start(["sweep", STUDY, *flags], scratch / "cache")
        killed = kill_a_trainer(cluster, out)
        sweep.communicate()
    found = results(out)
    print(
        f"Ray: killed {killed.relative_to(out)}; exit status {sweep.returncode}; "
        f"{len(found)} files; the same bytes as local: {found == results(scratch / 'first')}",
        flush=True,
    )


def checking(scratch: Path) -> None:
    for name, text in LARGE.items():
        (scratch / "large.toml").write_text(text)
        done = timed(["sweep", str(scratch / "large.toml"), "--dry-run", "--quiet"], scratch)
        print(f"{name}: {len(done.result['runs']):,} runs in {done.seconds:.1f} s", flush=True)


def main() -> None:
    parts = sys.argv[1:] or ["workers", "ray", "checking"]
    with tempfile.TemporaryDirectory() as folder:
        if parts != ["checking"]:
            locally(Path(folder), "first", 2)  # it also compiles all that the others need
        for part in parts:
            {"workers": workers, "ray": ray, "checking": checking}[part](Path(folder))


if __name__ == "__main__":
    main()
