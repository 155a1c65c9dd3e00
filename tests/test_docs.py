import re
from pathlib import Path

import pytest

from tailbound.risk.grammar import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", ["getting-started.md", "solver.md"])
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text("utf-8"), re.S)
    assert blocks
    exec("\n".join(blocks), {})


def test_every_constraint_in_the_table_of_measures_parses():
    written = re.findall(
        r"`(\w+\(.*?[<>]= .*?)`", (ROOT / "docs/constraints.md").read_text("utf-8")
    )
    assert len({parse(text) for text in written}) == 12


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
