import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_every_requirement_is_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert [r for r in project["dependencies"] if ">=" not in r or set(r) & set("<~!,")] == []


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="a virtual environment has another layout")
@pytest.mark.parametrize(
    ("form", "python"), [(f, p) for p in ("3.14", "3.15") for f in ("wheel", "git")]
)
def test_the_quick_start_works_outside_the_checkout(form, python, tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    if not (found := shutil.which(f"python{python}")):
        pytest.skip(f"python{python} is not on the path")
    run(found, "-m", "venv", "venv")
    package = f"git+{ROOT.as_uri()}"
    if form == "wheel":
        run("venv/bin/pip", "wheel", "--no-deps", ROOT)
        (package,) = tmp_path.glob("*.whl")
    run("venv/bin/pip", "install", "--only-binary", ":all:", package)
    printed = run("venv/bin/tailbound", "train", "gamble", "--json")
    assert json.loads(printed)["status"] == "met"


def test_a_text_space_has_one_order_in_every_process():
    """Gymnasium before 1.4 orders a set of characters by hash, and its default is one."""
    code = (
        "from gymnasium.spaces import Text\n"
        "for given in ({}, {'charset': set('abcdefgh')}, {'charset': 'hgfedcba'}):\n"
        "    print(Text(3, **given).character_list)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
