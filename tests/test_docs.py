import re
import shlex
import tomllib
from pathlib import Path

import pytest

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
    "page", ["choosing-a-limit", "solver", "robustness", "objectives", "controllers"]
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
