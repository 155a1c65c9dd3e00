"""How each run stands, read quickly from its folder, and the list of a sweep's runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tailbound.errors import InputError
from tailbound.risk.check import Check
from tailbound.risk.constraint import PLAIN_RISK
from tailbound.runs.config import flattened
from tailbound.runs.files import FORMAT, damaged, require_known_format, write_atomically
from tailbound.runs.saved import CONFIG, VERDICT, load_config, load_totals
from tailbound.sweeps.cell import Cell

MANIFEST = "sweep.json"
STATUSES = ("failed", "violated", "undecided", "unfinished", "met", "unconstrained")
"""The worst first."""


@dataclass(frozen=True)
class Result:
    """One run, as a row of a table."""

    env: str
    constraints: tuple[str, ...]
    method: str
    """Its name, or its label in the sweep."""
    options: Mapping[str, Any]
    """The other arguments and settings that were given."""
    seed: int
    path: Path
    status: str = "unfinished"
    """That of its verdict, or "failed" or "unfinished"."""
    error: str | None = None
    mean_return: float | None = None
    risks: tuple[float, ...] = ()
    """Of each constraint. With none, the average return of the worst 10% of episodes."""
    checks: tuple[Check, ...] = field(default=(), repr=False)
    episodes: int | None = None
    steps: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, cell: Cell, out: Path) -> "Result":
        group = cell.group
        options = {"algo": group.algo} if group.label != group.algo else {}
        options |= group.options
        return cls(group.env, group.constraints, group.label, options, cell.seed, out / cell.folder)

    @classmethod
    def alone(cls, path: Path) -> "Result":
        """Of a run that no sweep describes."""
        config = load_config(path)
        try:
            # What was worked out counts too, since defaults change from version to version.
            options = {name: config[name] for name in _ALWAYS_SAVED if config.get(name)}
            options |= flattened(config["settings"]) | config.get("asked", {})
            options |= {"steps": config["steps"], "repeat": config["plan"]["repeat"]}
            constraints = tuple(config["constraints"])
            return cls(config["env"], constraints, config["algo"], options, config["seed"], path)
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(path / CONFIG, error) from None

    @property
    def finished(self) -> bool:
        return self.mean_return is not None

    def as_it_stands(self, error: str | None = None) -> "Result":
        """With the verdict if there is one, or else failed with `error` if there is one."""
        try:
            if (self.path / VERDICT).exists():
                return self._judged()
        except InputError as damage:
            error = str(damage)
        return replace(self, status="failed" if error else "unfinished", error=error)

    def _judged(self) -> "Result":
        try:
            verdict = json.loads((self.path / VERDICT).read_bytes())
            checks = tuple(Check(**check) for check in verdict["checks"])
            if tuple(check.constraint for check in checks) != self.constraints:
                raise ValueError("it is the verdict of another run")
            risks = [check.estimate for check in checks]
            risks = risks or [PLAIN_RISK.estimate(load_totals(self.path)["return"])]
            names = ("status", "mean_return", "episodes", "steps", "seconds")
            figures = {name: verdict[name] for name in names}
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise damaged(self.path / VERDICT, error) from None
        return replace(self, error=None, checks=checks, risks=tuple(risks), **figures)


_ALWAYS_SAVED = (
    "env_kwargs",
    "eval_env",
    "eval_env_kwargs",
    "action_bounds",
    "init",
    "deterministic",
    "code_digest",
)
_LISTED = ("env", "constraints", "method", "options", "seed", "error")


def save_manifest(out: Path, results: Sequence[Result]) -> None:
    runs = [
        {"folder": folder_of(result, out), **{name: getattr(result, name) for name in _LISTED}}
        for result in results
    ]
    write_atomically(out / MANIFEST, json.dumps({"format": FORMAT, "runs": runs}).encode())


def load_manifest(out: Path) -> list[Result]:
    """The runs of the sweep that was last given this folder. See `as_it_stands`."""
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
        found, results = manifest["format"], []
        for run in manifest["runs"] if found in range(FORMAT + 1) else ():
            result = Result(**{name: run[name] for name in _LISTED}, path=out / run["folder"])
            results.append(replace(result, constraints=tuple(result.constraints)))
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(out / MANIFEST, error) from None
    require_known_format(out / MANIFEST, found)
    return results


def folder_of(result: Result, out: Path) -> str:
    return "/".join(result.path.parts[len(out.parts) :])
