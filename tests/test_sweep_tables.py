import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from tailbound.sweeps import tables
from tailbound.sweeps.results import Result
from tailbound.sweeps.summary import bootstrap_interval, rows_of

OUT = Path("study")


def result(seed=0, risk=5.0, method="ppo", limit="mean(cost) <= 8", **options):
    status = "met" if risk <= 8 else "violated"
    path = OUT / f"run-{seed}"
    return Result("task", (limit,), method, options, seed, path, status, None, -1.0 - seed, (risk,))


def test_the_interval_agrees_with_scipys_and_ignores_the_order():
    values = np.random.default_rng(1).exponential(size=40)
    theirs = scipy.stats.bootstrap((values,), np.mean, method="percentile", rng=0)
    assert bootstrap_interval(values) == pytest.approx(theirs.confidence_interval, rel=0.03)
    assert bootstrap_interval(values) == bootstrap_interval(values[::-1])
    assert bootstrap_interval([3.0]) is None


def test_the_worst_seed_counts_in_full_and_a_failed_one_is_not_met():
    results = [result(seed, risk) for seed, risk in enumerate([1, 1, 1, 1, 1, 1, 1, 73])]
    failed = replace(result(8), status="failed", mean_return=None, risks=())
    (row,) = rows_of([*results, failed])
    line = tables.line_of(row)
    assert (line.risk, line.worst_risk) == ("10", "73")
    assert line.seeds == "7/9 met, 1 failed, 1 violated"
    assert not rows_of([results[0], failed])[0].all_met


def test_under_a_floor_the_worst_seed_is_the_lowest():
    (row,) = rows_of([result(seed, seed, limit="cvar(return, 0.9) >= 1") for seed in (1, 2)])
    assert row.worst_risk(0) == 1


def test_a_risk_is_never_rounded_onto_the_safe_side():
    assert tables.line_of(rows_of([result(risk=8.00001)])[0]).worst_risk == "8.00001"


def test_runs_are_pooled_only_if_they_differ_in_their_seed_alone():
    results = [
        result(0, steps=10, width=8),
        result(1, steps=10, width=8),
        result(0, steps=10, width=9),
        result(0, method="rac", steps=20),
        result(0, limit="mean(cost) <= 9", steps=10, width=7),
        result(0, steps=10, width=8, env_kwargs={"size": 2}),
    ]
    assert [(row.task, row.method, len(row.results)) for row in rows_of(results)] == [
        ("task", "ppo, width=8, steps=10", 2),
        ("task", "ppo, width=9, steps=10", 1),
        ("task", "rac, steps=20", 1),
        ("task", "ppo, width=7, steps=10", 1),
        ('task, env_kwargs={"size": 2}', "ppo", 1),
    ]


def test_a_sweep_run_again_elsewhere_is_neither_pooled_nor_split_into_lucky_seeds():
    results = [
        replace(result(seed, risk), path=Path(sweep, "task", f"seed-{seed}"))
        for sweep, risks in (("before", [9, 9]), ("after", [1, 9, 1]))
        for seed, risk in enumerate(risks)
    ]
    assert [(row.method, tables.seeds_in_words(row)) for row in rows_of(results)] == [
        ("ppo (before)", "0/2 met, 2 violated"),
        ("ppo (after)", "2/3 met, 1 violated"),
    ]


def test_lone_runs_are_told_apart_by_what_their_folders_hold(tmp_path):
    config = json.loads((Path(__file__).parent / "data/format-1/rac/config.json").read_text())
    changes = [{}, {}, {"action_bounds": [[0], [1]]}, {"settings": {"learning": {"width": 5}}}]
    for seed, change in enumerate(changes):
        (tmp_path / str(seed)).mkdir()
        (tmp_path / f"{seed}/config.json").write_text(json.dumps(config | change | {"seed": seed}))
    rows = rows_of([Result.alone(path) for path in sorted(tmp_path.iterdir())])
    assert [[result.seed for result in row.results] for row in rows] == [[0, 1], [3], [2]]


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", '=A("x","y")'])
def test_a_formula_stays_text_in_the_csv_and_a_number_stays_a_number(name):
    hostile = replace(result(method=name, init=name), env=name, error=name)
    (row,) = csv.DictReader(io.StringIO(tables.as_csv([hostile], OUT)))
    assert {row[column] for column in ("env", "method", "error", "init")} == {f"'{name}"}
    assert row["return"] == "-1.0"


def test_markup_stays_text_in_markdown_and_latex():
    rows = rows_of([result(method=r"[a]|<b>*c* $x_1$ 5% \input{y}&")])
    assert r"| \[a\]\|\<b>\*c\* \$x\_1\$ 5% \\input{y}\& |" in tables.table(rows, "markdown")
    assert (
        r"mean(cost) $\le$ 8 & {[}a{]}\textbar{}\textless{}b\textgreater{}{*}c{*} \$x\_1\$ 5\% "
        r"\textbackslash{}input\{y\}\& &"
    ) in tables.table(rows, "latex")


def test_a_setting_named_like_a_result_does_not_replace_it():
    record = tables.record_of(replace(result(risk=5.0), options={"risk": 0.1, "width": 8}), OUT)
    assert (record["risk"], record["setting_risk"], record["width"]) == (5.0, 0.1, 8)
