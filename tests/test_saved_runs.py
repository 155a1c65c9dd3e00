"""Runs saved in each format, which every later version must open. Never write them again."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from test_conformance import EXAMPLE, ON_THE_RETURN
from toys import Ledge, job_of, same_arrays

import tailbound as tb
from tailbound import algos
from tailbound.envs.tasks import gamble
from tailbound.learn import defaults
from tailbound.runs import compat, files
from tailbound.runs.job import as_begun

DATA = Path(__file__).parent / "data"
ACTIONS = {
    f"{file.parent.name}/{name}": actions
    for file in sorted(DATA.glob("format-*/actions.json"))
    for name, actions in json.loads(file.read_text()).items()
}
SMALL = {"algo": tb.TailPPO(learning=tb.Learning(width=4)), "steps": 4096, "episodes": 40}
MIDWAY = DATA / "format-2" / "midway"
"""A checkpoint of each method from 0.5.0, and the row of metrics that 0.5.0 went on to give."""
NEXT_ROWS = json.loads((MIDWAY / "next_rows.json").read_text())


def actions_of(policy):
    episodes = [policy.episode(seed) for seed in range(3)]
    steps = list(zip(np.eye(20), [None, *[0, 1, 0, 0, 5] * 4], strict=False))
    return "".join(str(episode.act(*step)) for episode in episodes for step in steps)


@pytest.mark.parametrize("name", ACTIONS)
def test_a_saved_run_opens_whole_and_acts_as_it_did(name):
    run = tb.load(DATA / name)
    result = json.loads((DATA / name / "verdict.json").read_text())
    assert (run.verdict.status, run.verdict.episodes) == (result["status"], result["episodes"])
    assert run.verdict.mean_return == pytest.approx(result["mean_return"])
    assert actions_of(run.policy) == ACTIONS[name]


@pytest.mark.parametrize("version", [1, 2])
def test_the_command_of_a_finished_run_still_gives_its_verdict(version, tmp_path):
    folder = shutil.copytree(DATA / f"format-{version}" / "tail-ppo", tmp_path / "run")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    run = tb.train("gamble", "mean(cost) <= 20", out=folder, callback=pytest.fail, **SMALL)
    written = json.loads(before[folder / "verdict.json"])
    assert (run.verdict.status, run.seconds) == (written["status"], written["seconds"])
    assert run.verdict.checks[0].upper == written["checks"][0]["upper"]
    assert {file: file.read_bytes() for file in before} == before
    with pytest.raises(tb.InputError, match="its steps is 4096"):
        tb.train("gamble", "mean(cost) <= 20", out=folder, **SMALL | {"steps": None})
    config = json.loads((folder / "config.json").read_text())
    config["horizon"] = config.get("asked", {})["horizon"] = 10
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(tb.InputError, match="its horizon is 10, not 20"):
        tb.train("gamble", "mean(cost) <= 20", out=folder, **SMALL)


def test_an_unfinished_run_of_format_1_goes_on_with_its_own_settings(tmp_path):
    folder, rows = shutil.copytree(DATA / "format-1" / "unfinished", tmp_path / "run"), []
    run = tb.train(
        "Pendulum-v1", "mean(return) >= -2000", out=folder, callback=rows.append, **SMALL
    )
    assert (run.verdict.status, run.steps, len(rows)) == ("met", 4096, 8)
    assert run.config["settings"]["learning"]["passes"] == 4
    header, *lines = csv.reader((folder / "metrics.csv").read_text().splitlines())
    assert [len(line) for line in lines] == [len(header)] * 16


def test_a_run_of_0_4_goes_on_the_same_whatever_its_tasks_preset_has_become(tmp_path, monkeypatch):
    def continued(name):
        folder, rows = shutil.copytree(DATA / "format-2" / "unfinished", tmp_path / name), []
        run = tb.train("gamble", "mean(cost) <= 20", out=folder, callback=rows.append, **SMALL)
        assert (run.verdict.status, rows[0]["steps"], run.steps) == ("met", 2560, 4096)
        return run.policy

    usual = continued("usual")
    monkeypatch.setattr(gamble, "TASK", replace(gamble.TASK, settings=ANOTHER_PRESET))
    assert same_arrays(continued("changed"), usual)


ANOTHER_PRESET = {"trace": 0.5, "recency": 1.0, "floor": 0.7, "warm_up": 0.9, "first_multiplier": 9}


@pytest.mark.parametrize("algo", ["tail-ppo", "rac", "ppo-lag", "wcsac"])
def test_a_run_keeps_all_that_it_resolved_when_presets_and_rules_change(algo, monkeypatch):
    first = job_of("gamble", algo=algo)
    monkeypatch.setattr(gamble, "TASK", replace(gamble.TASK, settings=ANOTHER_PRESET))
    monkeypatch.setattr(defaults, "batch", lambda *_: (7, 350))
    today = job_of("gamble", algo=algo)
    assert (today.problem.resolved["warm_up"], today.plan.slots) == (0.9, 7)
    begun = as_begun(today, json.loads(json.dumps(first.config())))
    assert (begun.method, begun.problem, begun.plan) == (first.method, first.problem, first.plan)


def test_a_run_records_what_its_preset_gave_the_penalty(monkeypatch):
    monkeypatch.setattr(gamble, "TASK", replace(gamble.TASK, settings=ANOTHER_PRESET))
    settings = job_of("gamble").config()["settings"]
    assert [settings[name] for name in ("floor", "warm_up", "first_multiplier")] == [0.7, 0.9, 9]


def midway_arguments(name):
    own = {"saute": {"simmer": True}, "wcsac": {"capacity": 200}}.get(name, {})
    algo = algos.configured(EXAMPLE if name == "own" else name, {"width": 4, **own})
    limit = "cvar(return, 0.9) >= 0.5" if name in ON_THE_RETURN else "cvar(cost, 0.9) <= 1"
    return {"constraint": limit, "algo": algo, "steps": 2048, "num_envs": 8, "episodes": 40}


@pytest.mark.parametrize("name", NEXT_ROWS)
def test_every_array_of_a_format_2_state_finds_its_place(name):
    job, path = job_of(Ledge, **midway_arguments(name)), MIDWAY / name / "checkpoint.safetensors"
    shapes = jax.eval_shape(lambda key: job.method.init(job.problem, key), jax.random.key(0))
    old = files.read_tree(path)[0]
    state = files.fill_tree(path, {"state": shapes}, compat.checkpoint(old, 2))
    placed = {np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(state)}
    assert [
        key for key in old if key.startswith("state") and old[key].tobytes() not in placed
    ] == []
    for where, leaf in jax.tree.leaves_with_path(state):
        assert ".rest.variance" not in jax.tree_util.keystr(where) or (leaf >= 0).all()


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "own" else pytest.mark.slow) for n in NEXT_ROWS]
)
def test_a_run_of_0_5_goes_on_as_0_5_did(name, tmp_path):
    def stop(row):
        rows.append({key: row[key] for key in NEXT_ROWS[name]})
        raise KeyboardInterrupt

    folder, rows = shutil.copytree(MIDWAY / name, tmp_path / "run"), []
    with pytest.raises(KeyboardInterrupt):
        tb.train(Ledge, out=folder, resume=True, callback=stop, **midway_arguments(name))
    assert rows == [pytest.approx(NEXT_ROWS[name], rel=1e-3, abs=1e-6)]
    assert files.read_tree(folder / "checkpoint.safetensors")[1]["format"] == 3
