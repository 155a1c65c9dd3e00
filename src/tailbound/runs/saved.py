"""A finished run, and its files."""

import csv
import hashlib
import io
import json
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tailbound.errors import InputError
from tailbound.judge.verdict import Verdict, compared
from tailbound.policy.description import describe, skeleton
from tailbound.policy.policy import Policy
from tailbound.risk.check import Check
from tailbound.risk.grammar import parse_objective
from tailbound.runs import compat, unsealed
from tailbound.runs.files import (
    FORMAT_2,
    damaged,
    fill_tree,
    read_tree,
    require_known_format,
    save_tree,
    write_atomically,
    write_json,
)
from tailbound.runs.seals import SEAL, digest_of_text, is_intact, sealed

CONFIG, POLICY, VERDICT = "config.json", "policy.safetensors", "verdict.json"
EPISODES, METRICS, BASELINE = "episodes.csv", "metrics.csv", "baseline.csv"


@dataclass(frozen=True, eq=False)
class Run:
    policy: Policy = field(repr=False)
    verdict: Verdict
    config: dict[str, Any] = field(repr=False)
    steps: int
    seconds: float
    path: Path | None = None
    simulator_steps: int | None = None
    """The whole count, with validation and the verdict. Runs of 0.5.0 and before have none."""

    def to_json(self) -> dict[str, Any]:
        count = {} if self.simulator_steps is None else {"simulator_steps": self.simulator_steps}
        return {**self.verdict.to_json(), "steps": self.steps, **count, "seconds": self.seconds}


class Saved(NamedTuple):
    """The files of a finished run, found to be as they were written."""

    config: dict[str, Any]
    record: dict[str, Any]
    """What `Run.to_json` gave."""
    checks: tuple[Check, ...]
    policy: tuple[dict[str, np.ndarray], dict[str, Any]]
    episodes: list[bytes]
    """Ours, and then any of a baseline."""

    def verdict(self) -> Verdict:
        """Parsing the episodes takes longer than all the rest, and a table seldom needs them."""
        verdict = _verdict_from(self.record, self.checks, self.episodes[0])
        if not (theirs := self.record.get("baseline")):
            return verdict
        checks = tuple(Check(**check) for check in theirs["checks"])
        other = _verdict_from(theirs, checks, self.episodes[1])
        return replace(verdict, baseline=compared(verdict, other, theirs["name"]))


def _verdict_from(record: dict[str, Any], checks: tuple[Check, ...], episodes: bytes) -> Verdict:
    header, *rows = episodes.decode("utf-8-sig").splitlines()
    if not rows:
        raise ValueError(f"{EPISODES} is cut short")
    columns = np.loadtxt(rows, delimiter=",", comments=None, quotechar='"', ndmin=2).T
    names, notes = next(csv.reader([header])), tuple(record.get("notes", ()))
    if "objective" not in record:  # up to 0.5.0, there was no column of seeds either
        return Verdict(checks, dict(zip(names, columns, strict=True)), notes)
    totals = dict(zip(names[:-1], columns[:-1], strict=True))
    goal, seeds = parse_objective(record["objective"]["objective"]), columns[-1].astype(np.int64)
    return Verdict(checks, totals, notes, goal, seeds, record.get("randomise", {}))


def _as_csv(verdict: Verdict) -> bytes:
    text, seeds = (
        io.StringIO(),
        np.arange(verdict.episodes) if verdict.seeds is None else verdict.seeds,
    )
    columns = (column.tolist() for column in (*verdict.totals.values(), seeds))
    csv.writer(text).writerows([[*verdict.totals, "seed"], *zip(*columns, strict=True)])
    return text.getvalue().encode()


def save_run(path: Path, run: Run) -> None:
    # The seal covers the time taken, so it stays out of the policy, whose bytes must repeat.
    save_tree(path / POLICY, run.policy, {"policy": describe(run.policy), "sealed": True}, FORMAT_2)
    baseline = run.verdict.baseline
    episodes = [_as_csv(run.verdict), *([_as_csv(baseline.verdict)] if baseline else [])]
    for name, table in zip((EPISODES, BASELINE), episodes, strict=False):
        write_atomically(path / name, table)
    record = sealed(run.to_json(), _behind_verdict(path, load_config(path), episodes))
    write_json(path / VERDICT, record)  # last, because it marks the run as finished


def load_run(path: Path) -> Run:
    saved = verified(path)
    policy, record = policy_from(path / POLICY, *saved.policy), saved.record
    verdict = saved.verdict()
    if "task" not in saved.policy[1]["policy"]["origin"]:
        policy = replace(
            policy, origin=compat.completed_origin(policy.origin, saved.config, verdict)
        )
    return Run(
        policy,
        verdict,
        saved.config,
        record["steps"],
        record["seconds"],
        path,
        record.get("simulator_steps"),
    )


def verified(path: Path) -> Saved:
    config = load_config(path)
    if not (path / VERDICT).exists():
        raise InputError(
            f"The run in {path} has not finished. Give its train command again to continue it."
        )
    policy = _, header = read_tree(path / POLICY)
    try:
        record = json.loads((path / VERDICT).read_bytes())
        names = [EPISODES, *[BASELINE] * ("baseline" in record)]
        episodes = [(path / name).read_bytes() for name in names]
        has_seal = "sealed" in header or SEAL in record
        if has_seal and not is_intact(record, _behind_verdict(path, config, episodes)):
            raise ValueError(
                f"{VERDICT}, {', '.join(names)}, {CONFIG} or {POLICY} is not as it was written"
            )
        unknown = {name for check in record["checks"] for name in check} - _KNOWN_OF_A_CHECK
        if not (has_seal and unknown):
            checks = tuple(Check(**check) for check in record["checks"])
            saved = Saved(config, record, checks, policy, episodes)
            if not has_seal:
                _require_consistent(saved, header.get("verdict"))
            return saved
    except (OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{path} has a verdict with a {min(unknown)}, which is new. Upgrade tailbound."
    )


_KNOWN_OF_A_CHECK = {field.name for field in fields(Check)}


def _behind_verdict(path: Path, config: dict[str, Any], episodes: list[bytes]) -> list[Any]:
    """`own_env` is left out: it says only whether to ask before the folder is used again."""
    of_the_run = {name: value for name, value in config.items() if name != "own_env"}
    policy = hashlib.sha256((path / POLICY).read_bytes()).hexdigest()
    return [of_the_run, *map(digest_of_text, episodes), policy]


def _require_consistent(saved: Saved, seal: str | None) -> None:
    if fault := unsealed.first_fault(saved.record, saved.verdict(), saved.config, seal):
        raise ValueError(f"{VERDICT} or {EPISODES} is not as it was written: see its {fault}")


def load_metrics(path: Path) -> list[dict[str, float]]:
    """The whole rows so far. A run that was killed may have left part of one."""
    text = (path / METRICS).read_text("utf-8-sig") if (path / METRICS).exists() else ""
    try:
        rows = csv.DictReader(text.split("\n")[:-1])
        return [{name: float(value or "nan") for name, value in row.items()} for row in rows]
    except (TypeError, ValueError) as error:
        raise damaged(path / METRICS, error) from None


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


def begun_config(out: Any) -> dict[str, Any] | None:
    """That of the run in this folder, if there is one."""
    return load_config(Path(out)) if out is not None and (Path(out) / CONFIG).is_file() else None


def our_policy(given: Any, purpose: str) -> Policy:
    """`given` is a policy, its file, a run or its folder."""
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
