"""A finished run, and its files."""

import csv
import io
import json
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tailbound.errors import InputError
from tailbound.judge.verdict import Verdict
from tailbound.policy.description import describe, skeleton
from tailbound.policy.policy import Policy
from tailbound.risk.check import Check
from tailbound.runs.files import (
    damaged,
    digest_of,
    fill_tree,
    read_tree,
    require_known_format,
    save_tree,
    write_atomically,
    write_json,
)

CONFIG, POLICY, VERDICT = "config.json", "policy.safetensors", "verdict.json"
EPISODES, METRICS = "episodes.csv", "metrics.csv"


@dataclass(frozen=True, eq=False)
class Run:
    policy: Policy = field(repr=False)
    verdict: Verdict
    config: dict[str, Any] = field(repr=False)
    steps: int
    seconds: float
    path: Path | None = None

    def to_json(self) -> dict[str, Any]:
        return {**self.verdict.to_json(), "steps": self.steps, "seconds": self.seconds}


def save_run(path: Path, run: Run) -> None:
    header = {"policy": describe(run.policy), "verdict": _seal(run.verdict)}
    save_tree(path / POLICY, run.policy, header)
    text = io.StringIO()
    columns = (column.tolist() for column in run.verdict.totals.values())
    csv.writer(text).writerows([list(run.verdict.totals), *zip(*columns, strict=True)])
    write_atomically(path / EPISODES, text.getvalue().encode())
    write_json(path / VERDICT, run.to_json())  # last, because it marks the run as finished


def load_run(path: Path) -> Run:
    config = load_config(path)
    if not (path / VERDICT).exists():
        raise InputError(
            f"The run in {path} has not finished. Give its train command again to continue it."
        )
    try:
        result = json.loads((path / VERDICT).read_bytes())
        checks = tuple(Check(**check) for check in result["checks"])
        verdict = Verdict(checks, load_totals(path), tuple(result.get("notes", ())))
        if verdict.episodes != result["episodes"]:
            raise ValueError(f"{EPISODES} is cut short")
        steps, seconds = result["steps"], result["seconds"]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    arrays, header = read_tree(path / POLICY)
    if "verdict" in header and header["verdict"] != _seal(verdict):  # format 1 has no seal
        raise damaged(path, f"{VERDICT} or {EPISODES} is not as it was written")
    return Run(policy_from(path / POLICY, arrays, header), verdict, config, steps, seconds, path)


def load_totals(path: Path) -> dict[str, np.ndarray]:
    names, *rows = csv.reader((path / EPISODES).read_text("utf-8-sig").splitlines())
    return dict(zip(names, np.array(rows, float).T, strict=True))


def load_metrics(path: Path) -> list[dict[str, float]]:
    """The whole rows so far. A run that was killed may have left part of one."""
    text = (path / METRICS).read_text("utf-8-sig") if (path / METRICS).exists() else ""
    try:
        rows = csv.DictReader(text.split("\n")[:-1])
        return [{name: float(value or "nan") for name, value in row.items()} for row in rows]
    except (TypeError, ValueError) as error:
        raise damaged(path / METRICS, error) from None


def _seal(verdict: Verdict) -> str:
    """Of the values and not the bytes, so that an editor's line ends make no difference."""
    checks = [[check.constraint, check.status, check.estimate] for check in verdict.checks]
    return digest_of({**verdict.totals, " checks": np.array(json.dumps(checks))})


def load_config(path: Path) -> dict[str, Any]:
    if not (path / CONFIG).is_file():
        raise InputError(
            f"{path} is not a run: it has no {CONFIG}. Give the folder that train wrote."
        )
    try:
        config = json.loads((path / CONFIG).read_bytes())
        found = config["format"]
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path / CONFIG, error) from None
    require_known_format(path, found)
    return config


def our_policy(given: Any, purpose: str) -> Policy:
    """From a policy, its file, a run or its folder."""
    if isinstance(given, str | PathLike) and Path(given).suffix != ".onnx":
        given = load_policy(Path(given)) if Path(given).is_file() else load_run(Path(given))
    policy = given.policy if isinstance(given, Run) else given
    if not isinstance(policy, Policy):
        raise InputError(f"Only a policy that tailbound trained can {purpose}. Give its run.")
    return policy


def load_policy(path: Path) -> Policy:
    return policy_from(path, *read_tree(path))


def policy_from(path: Path, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Policy:
    try:
        like = skeleton(header["policy"])
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, f"it describes no policy: {error}") from None
    return fill_tree(path, like, arrays)
