"""No edit to a run or a sweep goes unseen, and a sweep replaces nothing of the user's."""

import json
import shutil
from dataclasses import fields, replace
from pathlib import Path

import pytest

import tailbound as tb
from tailbound.risk.check import Check
from tailbound.runs import saved
from tailbound.sweeps import outputs
from tailbound.sweeps.results import Result, load_manifest
from tailbound.sweeps.study import read

DATA = Path(__file__).parent / "data"
STUDY = {"envs": ["gamble"], "constraints": ["mean(cost) <= 20"], "steps": 4096}
TABLES = ("results.csv", "results.md", "results.tex")
OF_THE_RUN = {"status": "violated", "episodes": 41, "mean_return": 99.0, "steps": 10**6}
OF_A_CHECK = {
    "constraint": "mean(cost) <= 21",
    "status": "undecided",
    "estimate": 9.0,
    "lower": 19.0,
    "upper": 25.0,
    "limit": 30.0,
    "share_over": 0.5,
    "worst": 12.0,
    "by_allowance": True,
    "episodes_needed": 100,
    "reason": "because",
}


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def placed(out, kind):
    """A finished run where the study expects it: as a release left it, or saved again today."""
    folder = out / read(STUDY).cells[0].folder
    shutil.copytree(DATA / kind.replace("today", "format-2") / "tail-ppo", folder)
    if kind == "today":
        saved.save_run(folder, tb.load(folder))
    return folder


@pytest.fixture
def out(tmp_path):
    placed(tmp_path / "out", "today")
    return tb.sweep(STUDY, tmp_path / "out").path


def assert_refused(folder):
    with pytest.raises(tb.InputError, match="damaged"):
        tb.load(folder)
    with pytest.raises(tb.InputError, match="damaged"):
        Result.alone(folder)
    row = Result.of(read(STUDY).cells[0], folder.parents[3]).as_it_stands()
    assert (row.status, row.mean_return, "damaged" in row.error) == ("failed", None, True)


@pytest.mark.parametrize("kind", ["format-1", "format-2", "today"])
def test_an_edit_to_any_figure_of_a_verdict_is_an_error(tmp_path, kind):
    folder = placed(tmp_path, kind)
    assert Result.alone(folder).status == "met"
    verdict, whole = folder / "verdict.json", (folder / "verdict.json").read_text()
    changes = [
        *(lambda r, pair=pair: r.update([pair]) for pair in OF_THE_RUN.items()),
        *(lambda r, pair=pair: r["checks"][0].update([pair]) for pair in OF_A_CHECK.items()),
        lambda r: r.update(checks=[], status="unconstrained"),
        lambda r: r.update(notes="none"),
        lambda r: r.update(approved=True),
        lambda r: r["checks"][0].update(upper=None),
        lambda r: r["checks"][0].update(upper="11"),
        lambda r: (r.update(status="violated"), r["checks"][0].update(status="violated")),
    ]
    if kind == "today":
        changes += [
            lambda r: r.update(notes=["all is well"]),
            lambda r: r.update(seconds=1.0),
            lambda r: r["checks"][0].update(upper=r["checks"][0]["upper"] - 1e-9),
            lambda r: r.pop("sha256"),
        ]
    for change in changes:
        verdict.write_text(whole)
        edit(verdict, change)
        assert_refused(folder)


@pytest.mark.parametrize("kind", ["format-1", "format-2", "today"])
@pytest.mark.parametrize("name", ["episodes.csv", "policy.safetensors", "verdict.json"])
def test_a_table_takes_nothing_from_a_run_with_a_file_cut_short(tmp_path, kind, name):
    file = placed(tmp_path, kind) / name
    for length in (-12, 13, 0):
        file.write_bytes(file.read_bytes()[:length])
        assert_refused(file.parent)


def test_the_seal_covers_the_config_and_the_policy_but_not_their_layout(tmp_path):
    folder = placed(tmp_path, "today")
    record = json.loads((folder / "verdict.json").read_text())
    record["checks"][0]["limit"] = 20
    (folder / "verdict.json").write_text(json.dumps(record, sort_keys=True, indent=8))
    (folder / "episodes.csv").write_text((folder / "episodes.csv").read_text(), "utf-8-sig")
    assert tb.load(folder).verdict.episodes == 40
    other = shutil.copytree(folder, tmp_path / "other")
    shutil.copy(DATA / "format-2/saute/policy.safetensors", other)
    with pytest.raises(tb.InputError, match="not as it was written"):
        tb.load(other)
    edit(folder / "config.json", lambda config: config.update(env_kwargs={"easy": True}))
    assert_refused(folder)


def test_a_sealed_status_need_not_follow_its_bounds_and_a_new_field_asks_to_upgrade(
    tmp_path, monkeypatch
):
    run = tb.load(folder := placed(tmp_path, "format-2"))
    doubted = replace(run.verdict.checks[0], status="undecided", reason="they come in order")
    saved.save_run(folder, replace(run, verdict=replace(run.verdict, checks=(doubted,))))
    assert tb.load(folder).verdict.checks == (doubted,)
    monkeypatch.setattr(saved, "_KNOWN_OF_A_CHECK", {f.name for f in fields(Check)} - {"reason"})
    with pytest.raises(tb.InputError, match="Upgrade"):
        tb.load(folder)


def test_a_constraint_is_compared_by_its_meaning(tmp_path):
    folder = placed(tmp_path, "format-1")
    edit(folder / "verdict.json", lambda r: r["checks"][0].update(constraint="mean(cost)<=2e1"))
    assert tb.sweep(STUDY, tmp_path).results[0].status == "met"


@pytest.mark.parametrize("other", [{"seeds": [1]}, {"algos": ["ppo"]}, {"envs": ["tws"]}])
def test_a_run_copied_into_the_place_of_another_is_not_counted(out, other):
    (cell,) = read(STUDY | other).cells
    shutil.copytree(out / read(STUDY).cells[0].folder, out / cell.folder)
    assert "another run" in Result.of(cell, out).as_it_stands().error


def test_a_report_shows_an_edited_run_of_a_sweep_as_failed(out, tmp_path):
    (verdict,) = out.rglob("verdict.json")
    edit(verdict, lambda record: record.update(mean_return=12345.0))
    page = tb.report(out, tmp_path / "page.html").read_text("utf-8")
    assert "not as it was written" in page


def unseal(out):
    """Leaves the manifest as version 0.5.0 wrote it."""
    edit(out / "sweep.json", lambda manifest: (manifest.pop("sha256"), manifest.pop("tables")))


RUN = {"folder": "a", "env": "e", "constraints": [], "method": "m", "options": {}, "seed": 0}


@pytest.mark.parametrize(
    "text",
    [
        *("", "[]", "null", "\xff", "[" * 10**5, '{"lr": [1, 2]}', '{"format": 2, "runs": []}'),
        *('{"format": 3, "runs": []}', '{"format": "csv", "runs": 4}', '{"sha256": 1}'),
        json.dumps({"format": 2, "runs": [RUN | {"error": None}]}),
    ],
    ids=lambda text: text[:30],
)
def test_a_folder_with_another_sweep_json_is_left_alone(tmp_path, text):
    (tmp_path / "sweep.json").write_text(text, "latin-1")
    before = contents(tmp_path)
    with pytest.raises(tb.InputError, match=r"not ours|Upgrade"):
        tb.sweep(STUDY, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_the_user_has_added_to_is_not_replaced(out, name, old):
    if old:
        unseal(out)
    ours = (out / name).read_bytes()
    (out / name).write_bytes(ours + b"my notes\n")
    before = contents(out)
    with pytest.raises(tb.InputError, match=f"{name} is not as the sweep wrote it"):
        tb.sweep(STUDY, out)
    assert contents(out) == before
    (out / name).unlink()
    tb.sweep(STUDY, out)
    assert (out / name).read_bytes() == ours


@pytest.mark.parametrize("old", [False, True])
def test_an_edited_manifest_is_an_error_and_deleting_it_costs_no_run(out, old):
    if old:
        unseal(out)
    assert len(load_manifest(out)) == 1
    edit(out / "sweep.json", lambda manifest: manifest["runs"][0].update(method="mine"))
    for use in (lambda: tb.sweep(STUDY, out), lambda: tb.report(out, out / "page.html")):
        with pytest.raises(tb.InputError, match="delete it and the three results files"):
            use()
    (out / "sweep.json").unlink()
    with pytest.raises(tb.InputError, match="would be replaced"):
        tb.sweep(STUDY, out)
    for name in TABLES:
        (out / name).unlink()
    assert tb.sweep(STUDY, out).results[0].status == "met"


def test_a_table_edited_during_a_sweep_is_kept_and_the_others_go_on(out):
    results, said = load_manifest(out), []
    files = outputs.Outputs(out, results, said.append)
    (out / "results.md").write_text("mine")
    for _ in range(2):
        files.save(results)
    assert ((out / "results.md").read_text(), len(said)) == ("mine", 1)
    assert "unfinished" in (out / "results.csv").read_text()


def test_a_crash_between_the_manifest_and_the_tables_disowns_none(out, monkeypatch):
    results = load_manifest(out)
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_atomically", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            outputs.Outputs(out, results, print).save(results)
    assert tb.sweep(STUDY, out).results[0].status == "met"
