"""From the words after a command's name to its dataclass."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import make_dataclass
from typing import Any

import tyro

from tailbound.algos import TailPPO, TailSAC, flat_settings
from tailbound.cli import commands, judging, studies
from tailbound.cli.commands import TrainCommand
from tailbound.runs.spec import method_for


def parse(name: str, arguments: Sequence[str]) -> Any:
    flags: Any = (vars(commands) | vars(judging) | vars(studies))[f"{name.title()}Command"]
    flags = _with_settings(arguments) if flags is TrainCommand else flags
    options = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    return tyro.cli(flags, prog=f"tailbound {name}", args=arguments, config=options)


def _with_settings(arguments: Sequence[str]) -> type:
    """`TrainCommand`, with the chosen method's settings as further flags."""
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--algo", nargs="?")
    if not (algo := peek.parse_known_args(arguments)[0].algo or _implied(arguments)):
        return TrainCommand
    with redirect_stdout(sys.stderr):  # a user's file may print, which must not spoil --json
        method = method_for(algo)
    fields = [("settings", type(method), method)]
    return make_dataclass(
        "TrainCommand",
        fields,
        bases=(TrainCommand,),
        namespace={"__doc__": TrainCommand.__doc__},
        frozen=True,
        kw_only=True,
    )


def _implied(arguments: Sequence[str]) -> str | None:
    """Settings with no --algo are those of tail-ppo, unless only tail-sac has one of them."""
    flags = {word[2:].partition("=")[0].replace("-", "_") for word in arguments if word[:2] == "--"}
    on_policy, off_policy = (flags & dict(flat_settings(m())).keys() for m in (TailPPO, TailSAC))
    return TailSAC.name if off_policy - on_policy else TailPPO.name if on_policy else None
