"""From the words after a command's name to its dataclass."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import make_dataclass
from typing import Any

import tyro

from tailbound import algos
from tailbound.cli.commands import Check, Evaluate, Export, List, Solve, Stress, Train
from tailbound.cli.studies import Report, Sweep

FLAGS = {
    kind.__name__.lower(): kind
    for kind in (Check, Evaluate, Stress, Solve, Export, List, Sweep, Report)
}


def parse(name: str, arguments: Sequence[str]) -> Any:
    flags: Any = _with_settings(arguments) if name == "train" else FLAGS[name]
    options = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    return tyro.cli(flags, prog=f"tailbound {name}", args=arguments, config=options)


def _with_settings(arguments: Sequence[str]) -> type:
    """`Train`, with the chosen method's settings as further flags."""
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--algo", nargs="?", default=Train.algo, const=Train.algo)
    with redirect_stdout(sys.stderr):  # a user's file may print, which must not spoil --json
        method = algos.resolve(peek.parse_known_args(arguments)[0].algo)
    fields = [("settings", type(method), method)]
    return make_dataclass(
        "Train",
        fields,
        bases=(Train,),
        namespace={"__doc__": Train.__doc__},
        frozen=True,
        kw_only=True,
    )
