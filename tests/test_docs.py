import inspect
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import tailbound as tb
from tailbound.cli.main import run
from tailbound.risk.grammar import parse
from tailbound.sweeps.study import read

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    found = re.findall(rf"```{language}\n(.*?)```", text, re.S)
    assert found
    return found


def run_python(page):
    exec("\n".join(blocks(page, "python")), {})


def run_commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        assert run(shlex.split(line)[1:]) == 0


@pytest.mark.parametrize(
    "page", ["choosing-a-limit", "solver", "robustness", "objectives", "controllers", "api"]
)
def test_the_python_examples_run(page):
    run_python(page)


def test_from_getting_started_to_deploying():
    run_python("getting-started")
    run_python("deploying")
    run_commands("deploying")


def test_ones_own_environment_trains_from_python_and_from_the_command_line(tmp_path):
    run_python("own-environment")
    (tmp_path / "delivery.py").write_text(blocks("own-environment", "python")[0])
    run_commands("own-environment")


@pytest.mark.slow
def test_the_tutorial_runs_and_beats_the_rule(tmp_path):
    shutil.copy(ROOT / "benchmarks/field/battery.py", tmp_path)
    for line in "".join(blocks("tutorial", "sh")).splitlines():
        statuses = (0, 3, 4) if " stress " in line else (0,)  # noise may break the limit
        command = [sys.executable, "-m", "tailbound.cli", *shlex.split(line)[1:]]
        assert subprocess.call(command) in statuses, line  # a child has the users' default method
    assert tb.load("runs/battery").verdict.baseline.better == "policy"


def test_the_page_of_the_interface_has_every_name_and_argument():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    explained = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*?\|", text, re.M)))
    for name in tb.__all__:
        assert f"`{name}`" in text
        if name.islower():
            arguments = list(inspect.signature(getattr(tb, name)).parameters)
            listed = re.search(rf"^\| `{name}` \| `(.*?)`", text, re.M)[1]
            assert re.findall(r"\w+", listed) == arguments and set(arguments) <= set(explained)


def test_every_sweep_file_has_the_runs_that_it_says():
    written = [read(tomllib.loads(text)) for text in blocks("sweeps", "toml")]
    assert [len(study.cells) for study in written] == [12, 36, 1]
    studies = {path.stem: len(read(path).cells) for path in (ROOT / "studies").glob("*.toml")}
    assert studies == {
        "cppo": 250,
        "cppo-two-cores": 33,
        "gamble": 12,
        "hard-limits": 13,
        "invest": 21,
        "price-of-safety": 24,
        "rac-four-room": 18,
        "rac-table-1": 78,
        "rac-table-2": 51,
    }


def test_every_constraint_in_the_table_of_measures_parses():
    written = re.findall(
        r"`(\w+\(.*?[<>]= .*?)`", (ROOT / "docs/constraints.md").read_text("utf-8")
    )
    assert len({parse(text) for text in written}) == 18


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
