"""The entry point: picks a command, and turns its outcome into an exit status."""

import errno
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

from tailbound.cli.process import FAILED, claim_streams, failing_on_exit
from tailbound.errors import InputError, SimulatorError, did_you_mean
from tailbound.guard import Guard

BAD_INPUT, INTERRUPTED = 2, 130
COMMANDS = {
    "train": "train a policy under constraints, and judge it",
    "retarget": "set a run for another limit, without training",
    "check": "show what we see in an environment",
    "evaluate": "judge a run or an exported file on fresh episodes",
    "stress": "judge a run under disturbed physics or observations",
    "replay": "show an episode of a run's verdict, step by step",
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
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it, too, saves a checkpoint
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave a GPU's memory free
    sys.path.append(str(Path.cwd()))  # module:EnvId finds the user's module, as under `python`
    claim_streams()
    arguments, sys.argv = sys.argv[1:], sys.argv[:1]  # an environment may parse flags of its own
    with failing_on_exit():
        status = run(arguments)
    if status == INTERRUPTED:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)  # all is saved and closed, and a plain exit would wait for XLA's threads
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(HELP)
        return 0 if arguments else BAD_INPUT
    if arguments[0] == "--version":
        print(version("tailbound"))
        return 0
    try:
        return _dispatch(arguments[0], arguments[1:])
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except SimulatorError as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt as interrupt:
        print("\ninterrupted", *getattr(interrupt, "__notes__", ()), sep="; ", file=sys.stderr)
        return INTERRUPTED
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        print(f"error: {error.strerror}. Free some space, and run it again.", file=sys.stderr)
        return FAILED


def _dispatch(name: str, arguments: Sequence[str]) -> int:
    if name not in COMMANDS:
        raise InputError(
            f"Unknown command {name!r}.{did_you_mean(name, COMMANDS)} "
            f"The commands are {', '.join(COMMANDS)}."
        )
    # These come late, so that help or a mistyped command does not wait for JAX.
    from tailbound.cli.parsing import parse
    from tailbound.runs.cache import use_disk_cache

    command = parse(name, arguments)
    use_disk_cache()
    # The guard is for a user's code outside an environment's methods, such as a callback.
    with redirect_stdout(sys.stderr), Guard():  # what it prints must not spoil --json
        outcome = command.run()
    print(json.dumps(outcome.data, allow_nan=False) if command.json else outcome.text)
    return outcome.status
