"""The `tailbound` command. It is outside the package, so that help does not wait for Gymnasium."""

import sys

COMMANDS = {
    "train": "train a policy under constraints, and judge it",
    "check": "show what we see in an environment",
    "evaluate": "judge a run or an exported file on fresh episodes",
    "stress": "judge a run under disturbed physics or observations",
    "solve": "find the exact optimum of a tabular task",
    "export": "write a run's policy as an ONNX file",
    "sweep": "train many runs from one file, here or on a cluster",
    "report": "write one HTML page on a run, several, or a sweep",
    "list": "show the built-in tasks and the methods",
}
HELP = "\n".join(
    [
        "usage: tailbound COMMAND [OPTIONS]\n",
        "Reinforcement learning under limits on the bad episodes.\n",
        *(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        "\nTry `tailbound train gamble`, or `tailbound COMMAND --help`.",
        "Exit status: 0 met, 3 violated or impossible, 4 undecided, 2 bad input, 130 interrupted.",
    ]
)


def main() -> None:
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(HELP)
    else:
        from tailbound.cli.main import main

        main()
