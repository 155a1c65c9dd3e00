"""The speed of one run on more cores, and with more lanes. Linux only.

    python benchmarks/cores.py [CORES:LANES ...] [--task point-goal] [--seconds 6]

Each is a fresh process on that many cores. Without `:LANES` it has the default number.
"""

import argparse
import os
import subprocess
import sys
import time


def steps_a_second(task: str, seconds: float) -> None:
    import tailbound as tb

    marks = []

    def mark(row: dict) -> None:
        marks.append((row["steps"], time.perf_counter()))
        if len(marks) > 3 and marks[-1][1] - marks[2][1] > seconds:
            steps, spent = (last - first for first, last in zip(marks[2], marks[-1], strict=True))
            print(steps / spent, flush=True)
            os._exit(0)  # no verdict is wanted

    tb.train(task, algo="tail-ppo", callback=mark, quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["1", "2", "4", "8", "16"])
    parser.add_argument("--task", default="point-goal")
    parser.add_argument("--seconds", type=float, default=6)
    given, available = parser.parse_args(), sorted(os.sched_getaffinity(0))
    for shape in given.shapes:
        cores, _, lanes = shape.partition(":")
        if int(cores) > len(available):
            continue
        code = f"import cores; cores.steps_a_second({given.task!r}, {given.seconds})"
        speed = subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=sys.path[0],
            env=os.environ
            | {"JAX_PLATFORMS": "cpu"}
            | ({"JAX_NUM_CPU_DEVICES": lanes} if lanes else {}),
            preexec_fn=lambda cores=cores: os.sched_setaffinity(0, available[: int(cores)]),
        )
        print(f"{given.task} on {shape}: {float(speed):,.0f} steps a second", flush=True)


if __name__ == "__main__":
    main()
