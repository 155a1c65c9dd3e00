import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock
from gamble import Gamble
from toys import QUICK, same_arrays

import tailbound as tb
from tailbound.runs import files

SMALL = {"algo": tb.TailPPO(learning=tb.Learning(width=8)), **QUICK}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tb.train("gamble", out=tmp_path_factory.mktemp("run"), **SMALL)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path, tmp_path / "copy")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".lock"}


def metrics(folder):
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def test_the_folder_holds_the_whole_run(run):
    names = "config.json metrics.csv checkpoint.safetensors policy.safetensors"
    names += " verdict.json episodes.csv"
    assert set(contents(run.path)) == set(names.split())
    loaded = tb.load(run.path)
    assert same_arrays(loaded.policy, run.policy)
    assert same_arrays(loaded.verdict.totals, run.verdict.totals)
    assert (loaded.to_json(), loaded.config) == (run.to_json(), run.config)
    assert loaded.config["settings"]["learning"]["discount"] == 0.96
    assert int(metrics(run.path)[-1]["steps"]) == run.steps == 4096


def test_the_same_call_again_changes_nothing(run, copy):
    assert tb.train("gamble", out=copy, **SMALL).to_json() == run.to_json()
    assert contents(copy) == contents(run.path)


def test_an_interrupted_run_continues_to_the_same_bits(run, tmp_path):
    def interrupt(row):
        if row["steps"] == 2560:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tb.train("gamble", out=tmp_path, callback=interrupt, **SMALL)
    with pytest.raises(tb.InputError, match="has not finished"):
        tb.load(tmp_path)
    rows = []
    continued = tb.train("gamble", out=tmp_path, callback=rows.append, **SMALL)
    assert rows[0]["steps"] == 3072
    assert same_arrays(continued.policy, run.policy)
    assert metrics(tmp_path) == metrics(run.path)


def test_another_seed_gives_another_run_and_a_callback_can_stop_it(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = tb.train("gamble", seed=1, callback=lambda row: row["steps"] < 1000, **SMALL)
    assert other.steps == 1024
    assert not same_arrays(other.policy.network, run.policy.network)
    assert not any(tmp_path.iterdir())


def test_a_used_folder_is_refused_untouched(run, copy, tmp_path):
    with pytest.raises(tb.InputError, match="its seed is 0, not 1"):
        tb.train("gamble", seed=1, out=copy, **SMALL)
    with FileLock(copy / ".lock"), pytest.raises(tb.InputError, match="Another process"):
        tb.train("gamble", out=copy, **SMALL)
    with pytest.raises(tb.InputError, match="other files"):
        tb.train("gamble", out=tmp_path, **SMALL)
    assert contents(copy) == contents(run.path)


def test_ones_own_environment_must_be_vouched_for_and_named(tmp_path):
    options = {"out": tmp_path, "env_kwargs": {"reward_unit": 100}, "deterministic": True, **SMALL}
    first = tb.train(Gamble, "max(cost) <= 8", **options)
    assert first.policy.temperature == 0
    with pytest.raises(tb.InputError, match="resume=True"):
        tb.train(Gamble, "max(cost) <= 8", **options)
    assert tb.train(Gamble, "max(cost) <= 8", resume=True, **options).to_json() == first.to_json()
    with pytest.raises(tb.InputError, match="Name the environment"):
        tb.evaluate(tmp_path)
    assert tb.evaluate(tmp_path, Gamble, episodes=50).mean_return > 100


def test_evaluation_is_on_fresh_episodes_and_repeats_by_seed(run):
    a, b, c = (tb.evaluate(run.path, episodes=200, seed=seed).totals["cost"] for seed in (0, 0, 1))
    assert (a == b).all() and (a != c).any() and (a != run.verdict.totals["cost"]).any()


def test_a_new_process_loads_a_policy_that_acts_alike_and_acting_changes_nothing(run):
    play = "[int(e.act(x, 1)) for e in map(policy.episode, range(9)) for x in np.eye(20)]"
    code = f"import numpy as np, tailbound as tb; policy = tb.load({str(run.path)!r}).policy"
    printed = subprocess.check_output([sys.executable, "-c", f"{code}; print({play})"])
    names = {"policy": run.policy, "np": np}
    assert eval(play, names) == eval(play, names) == json.loads(printed)
    assert same_arrays(run.policy, tb.load(run.path).policy)


def test_evaluation_takes_other_constraints_but_not_other_spaces(run):
    assert tb.evaluate(run.policy, "gamble", "min(return) >= -1").status == "met"
    with pytest.raises(tb.InputError, match="The policy observes"):
        tb.evaluate(run.policy, "tws")


@pytest.mark.parametrize(
    "name", ["policy.safetensors", "config.json", "verdict.json", "episodes.csv"]
)
def test_a_file_cut_short_is_a_clear_error(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-40])
    with pytest.raises(tb.InputError, match="damaged"):
        tb.load(copy)


def test_an_altered_or_newer_run_is_a_clear_error(copy):
    text = (copy / "verdict.json").read_text()
    (copy / "verdict.json").write_text(re.sub('"status": "[a-z]*"', '"status": "fine"', text))
    with pytest.raises(tb.InputError, match="not as it was written"):
        tb.load(copy)
    data = (copy / "policy.safetensors").read_bytes()
    (copy / "policy.safetensors").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(tb.InputError, match="checksum"):
        tb.load(copy)
    (copy / "config.json").write_text(json.dumps({"format": files.FORMAT + 1}))
    with pytest.raises(tb.InputError, match="Upgrade"):
        tb.load(copy)


def test_a_full_disk_leaves_the_previous_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path, array = tmp_path / "tree", np.arange(6).reshape(2, 3).T
    files.save_tree(path, {"x": array}, {})
    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        files.save_tree(path, {"x": 0 * array}, {})
    np.testing.assert_array_equal(files.read_tree(path)[0]["x"], array)
    assert list(tmp_path.iterdir()) == [path]
