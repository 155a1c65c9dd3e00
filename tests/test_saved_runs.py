"""Runs saved in each format, which every later version must open. Never write them again."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tailbound as tb
from tailbound.envs.tasks import gamble
from tailbound.runs.plan import Sizes
from tailbound.runs.request import Request

DATA = Path(__file__).parent / "data"
ACTIONS = {
    f"{file.parent.name}/{name}": actions
    for file in sorted(DATA.glob("format-*/actions.json"))
    for name, actions in json.loads(file.read_text()).items()
}
SMALL = {"algo": tb.TailPPO(learning=tb.Learning(width=4)), "steps": 4096, "episodes": 40}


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
    run = tb.train("gamble", "mean(cost) <= 20", out=folder, **SMALL)
    assert run.to_json() == tb.load(folder).to_json()
    with pytest.raises(tb.InputError, match="its steps is 4096"):
        tb.train("gamble", "mean(cost) <= 20", out=folder, **SMALL | {"steps": None})
    config = json.loads((folder / "config.json").read_text())
    config["horizon"] = config.get("asked", {})["horizon"] = 10
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(tb.InputError, match="its horizon is 10, not 20"):
        tb.train("gamble", "mean(cost) <= 20", out=folder, **SMALL)


def test_a_run_keeps_its_trace_when_its_task_has_gained_a_preset(tmp_path, monkeypatch):
    monkeypatch.setattr(gamble, "TASK", replace(gamble.TASK, trace=0.5))
    folder = shutil.copytree(DATA / "format-2" / "tail-ppo", tmp_path / "run")
    run = tb.train("gamble", "mean(cost) <= 20", out=folder, **SMALL)
    assert run.config["settings"]["learning"]["trace"] == 0.92


def test_an_unfinished_run_of_format_1_goes_on_with_its_own_settings(tmp_path):
    folder, rows = shutil.copytree(DATA / "format-1" / "unfinished", tmp_path / "run"), []
    run = tb.train(
        "Pendulum-v1", "mean(return) >= -2000", out=folder, callback=rows.append, **SMALL
    )
    assert (run.verdict.status, run.steps, len(rows)) == ("met", 4096, 8)
    assert run.config["settings"]["learning"]["passes"] == 4
    header, *lines = csv.reader((folder / "metrics.csv").read_text().splitlines())
    assert [len(line) for line in lines] == [len(header)] * 16


def test_an_unfinished_compiled_run_of_format_2_goes_on_from_its_checkpoint(tmp_path):
    folder, rows = shutil.copytree(DATA / "format-2" / "unfinished", tmp_path / "run"), []
    run = tb.train("gamble", "mean(cost) <= 20", out=folder, callback=rows.append, **SMALL)
    assert (run.verdict.status, rows[0]["steps"], run.steps) == ("met", 2560, 4096)


def test_a_run_records_what_its_preset_gave_the_penalty(monkeypatch):
    preset = {"floor": 0.7, "warm_up": 0.2, "first_multiplier": 0.5}
    monkeypatch.setattr(gamble, "TASK", replace(gamble.TASK, **preset))
    settings = Request("gamble", None, tb.TailPPO(), Sizes()).job().config()["settings"]
    assert {name: settings[name] for name in preset} == preset
