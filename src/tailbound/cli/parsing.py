"""From the words after a command's name to its dataclass."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import make_dataclass
from typing import Any

import tyro

from tailbound import algos
from tailbound.cli.commands import (
    CheckCommand,
    EvaluateCommand,
    ExportCommand,
    ListCommand,
    SolveCommand,
    StressCommand,
    TrainCommand,
)
from tailbound.cli.studies import ReportCommand, SweepCommand

FLAGS = {
    kind.__name__.removesuffix("Command").lower(): kind
    for kind in (
        CheckCommand,
        EvaluateCommand,
        StressCommand,
        SolveCommand,
        ExportCommand,
        ListCommand,
        SweepCommand,
        ReportCommand,
    )
}


def parse(name: str, arguments: Sequence[str]) -> Any:
    flags: Any = _with_settings(arguments) if name == "train" else FLAGS[name]
    options = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    return tyro.cli(flags, prog=f"tailbound {name}", args=arguments, config=options)


def _with_settings(arguments: Sequence[str]) -> type:
    """`TrainCommand`, with the chosen method's settings as further flags."""
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--algo", nargs="?", default=TrainCommand.algo, const=TrainCommand.algo)
    with redirect_stdout(sys.stderr):  # a user's file may print, which must not spoil --json
        method = algos.resolve(peek.parse_known_args(arguments)[0].algo)
    fields = [("settings", type(method), method)]
    return make_dataclass(
        "TrainCommand",
        fields,
        bases=(TrainCommand,),
        namespace={"__doc__": TrainCommand.__doc__},
        frozen=True,
        kw_only=True,
    )
