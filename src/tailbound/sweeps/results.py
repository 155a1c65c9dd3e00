"""How each run stands, from its verified files, and the list of a sweep's runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tailbound.algos import METHODS
from tailbound.envs import tasks
from tailbound.errors import InputError
from tailbound.risk.check import Check
from tailbound.risk.constraint import MEAN_RETURN, PLAIN_RISK, Objective
from tailbound.risk.grammar import parse_objective, parse_saved
from tailbound.risk.objective import Estimate
from tailbound.runs.config import flattened
from tailbound.runs.files import FORMAT, FORMAT_2, damaged, newer_format, write_atomically
from tailbound.runs.saved import CONFIG, VERDICT, load_config, verified
from tailbound.runs.seals import SEAL, is_intact, sealed
from tailbound.runs.spec import SAVED
from tailbound.sweeps.cell import CODE, Cell, Group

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
    """Its verdict's status, or "failed" or "unfinished"."""
    error: str | None = None
    mean_return: float | None = None
    risks: tuple[float, ...] = ()
    """One for each constraint, and then the objective's if it is not the mean return. With neither,
    it is the average return of the worst 10% of episodes."""
    checks: tuple[Check, ...] = field(default=(), repr=False)
    episodes: int | None = None
    steps: int | None = None
    seconds: float | None = None
    objective: Estimate | None = None
    """Runs of 0.5.0 and before have none."""
    baseline: Mapping[str, Any] | None = field(default=None, repr=False)
    """The comparison, as JSON holds it."""

    @classmethod
    def of(cls, cell: Cell, out: Path) -> "Result":
        group = cell.group
        options = {"algo": group.algo} if group.label != group.algo else {}
        options |= group.options
        return cls(group.env, group.constraints, group.label, options, cell.seed, out / cell.folder)

    @classmethod
    def alone(cls, path: Path) -> "Result":
        """A run that no sweep describes. Damage to it is an error, not a failed run."""
        config = load_config(path)
        try:
            # What was worked out counts too, since defaults change from version to version.
            options = {name: config[name] for name in (*SAVED, CODE) if config.get(name)}
            options |= flattened(config["settings"]) | config.get("asked", {})
            options |= {"steps": config["steps"], "repeat": config["plan"]["repeat"]}
            constraints = tuple(map(str, parse_saved(config["constraints"])))
            result = cls(config["env"], constraints, config["algo"], options, config["seed"], path)
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(path / CONFIG, error) from None
        return result._judged() if (path / VERDICT).exists() else result

    @property
    def finished(self) -> bool:
        return self.mean_return is not None

    @property
    def goal(self) -> Objective:
        return parse_objective(self.objective.objective) if self.objective else MEAN_RETURN

    def as_it_stands(self, error: str | None = None) -> "Result":
        """The result with its verdict if there is one, or else as failed if there is an `error`."""
        if self.finished:
            return self
        try:
            if (self.path / VERDICT).exists():
                return self._judged()
        except InputError as damage:
            error = str(damage)
        return replace(self, status="failed" if error else "unfinished", error=error)

    def _judged(self) -> "Result":
        saved = verified(self.path)
        if not self._is_run_of(saved.config):
            raise damaged(self.path, "it holds the verdict of another run")
        risks = [check.estimate for check in saved.checks]
        if found := saved.record.get("objective"):
            risks += [found["estimate"]] * (found["objective"] != str(MEAN_RETURN))
        risks = risks or [PLAIN_RISK.estimate(saved.verdict().totals["return"])]
        names = ("status", "mean_return", "episodes", "steps", "seconds")
        figures = {name: saved.record[name] for name in names}
        figures |= {
            "objective": found and Estimate(**found),
            "baseline": saved.record.get("baseline"),
        }
        return replace(self, error=None, checks=saved.checks, risks=tuple(risks), **figures)

    def _is_run_of(self, config: Mapping[str, Any]) -> bool:
        """Only our own tasks and methods are sure to be saved under the name that was given."""
        algo = self.options.get("algo", self.method)
        return (
            config.get("seed") == self.seed
            and parse_saved(config["constraints"]) == parse_saved(self.constraints)
            and (self.env not in tasks.NAMES or config.get("env") == self.env)
            and (algo not in METHODS or config.get("algo") == algo)
        )


class Manifest(NamedTuple):
    results: list[Result]
    tables: dict[str, list[str]] | None
    """The digests that each table may have. Up to version 0.5.0 there were none."""


_LISTED = ("env", "constraints", "method", "options", "seed", "error")


def save_manifest(
    out: Path, results: Sequence[Result], tables: Mapping[str, list[str]] | None = None
) -> None:
    runs = [
        {"folder": folder_of(result, out), **{name: getattr(result, name) for name in _LISTED}}
        for result in results
    ]
    manifest = sealed({"format": FORMAT_2, "runs": runs, "tables": tables or {}})
    write_atomically(out / MANIFEST, json.dumps(manifest).encode())


def load_manifest(out: Path) -> list[Result]:
    """The runs of the sweep that was last given this folder. See `as_it_stands`."""
    return read_manifest(out).results


def read_manifest(out: Path) -> Manifest:
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
        found, runs = manifest["format"], manifest["runs"]
        if not (type(found) is int and found > FORMAT):
            if not (is_intact(manifest) if SEAL in manifest else _is_from_before_seals(manifest)):
                raise ValueError("it is not as a sweep wrote it")
            return Manifest([_listed(run, out) for run in runs], manifest.get("tables"))
    except OSError, AttributeError, KeyError, TypeError, ValueError, RecursionError:
        raise InputError(
            f"{out / MANIFEST} is damaged, altered or not ours. If the file is yours, give the "
            "sweep another --out. If it is the sweep's, delete it and the three results files "
            "beside it: the sweep's command then keeps every run, and writes them anew."
        ) from None
    raise newer_format(out / MANIFEST, found)


def _listed(run: Mapping[str, Any], out: Path) -> Result:
    result = Result(**{name: run[name] for name in _LISTED}, path=out / run["folder"])
    return replace(result, constraints=tuple(result.constraints))


def _is_from_before_seals(manifest: Mapping[str, Any]) -> bool:
    """Up to version 0.5.0. A folder's name follows from its run, and so serves as a checksum."""

    def is_in_its_folder(run: Mapping[str, Any]) -> bool:
        options = dict(run["options"])
        algo = options.pop("algo", run["method"])
        group = Group(run["env"], run["constraints"], run["method"], algo, options, {})
        # Version 0.3.0 kept letters from outside ASCII in a name.
        return run["folder"] == f"{group.folder}/seed-{run['seed']}" or not run["folder"].isascii()

    runs = manifest["runs"]
    has_our_keys = set(manifest) == {"format", "runs"} and manifest["format"] == FORMAT_2
    return has_our_keys and bool(runs) and all(map(is_in_its_folder, runs))


def folder_of(result: Result, out: Path) -> str:
    return "/".join(result.path.parts[len(out.parts) :])
