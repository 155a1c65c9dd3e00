import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import pytest
from toys import QUICK, stop_after

import tailbound as tb
from tailbound import algos
from tailbound.cli.main import run
from tailbound.kit import Nothing, new_policy
from tailbound.sweeps.study import read

EXAMPLE = Path(__file__).parents[1] / "examples" / "overspend.py"
MINE = """
import tailbound as tb
from dataclasses import dataclass

@dataclass(frozen=True)
class Mine(tb.PPO):
    gain: float = 1.0

    def notes(self, *_):
        from helper_of_mine import WORD
        return (WORD,)
"""


@pytest.fixture(autouse=True)
def in_a_folder_with_a_method(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("mine.py").write_text(MINE)
    Path("helper_of_mine.py").write_text("WORD = 'old'")
    yield
    sys.modules.pop("helper_of_mine", None)


def edit_unseen(name, old, new):
    """With the same size and time, so that Python would trust its bytecode."""
    path, times = Path(name), Path(name).stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_the_example_is_short_and_keeps_the_limit(capsys):
    assert len(EXAMPLE.read_text().splitlines()) < 100
    command = ["train", "tws", "--algo", f"{EXAMPLE}:Overspend", "--steps", "4e5", "--out", "run"]
    command += ["--episodes", "1000"]
    assert run([*command, "--fine", "4"]) == 0
    assert tb.load("run").verdict.mean_return == 40
    assert run([*command, "--fine", "4"]) == 0 and "finished" in capsys.readouterr().err
    assert run(command) == 2 and "its fine is 4.0" in capsys.readouterr().err


@pytest.mark.parametrize("edit", [("mine.py", "1.0", "2.0"), ("helper_of_mine.py", "old", "new")])
def test_an_edit_is_run_and_never_meets_an_earlier_result(edit):
    def seen():
        method = algos.resolve("mine.py:Mine")
        (cell,) = read({"envs": ["tws"], "algos": ["mine.py:Mine"]}).cells
        return (method.gain, method.notes()), cell

    (before, cell), again = seen(), seen()
    assert (before, cell) == again
    edit_unseen(*edit)
    after, other = seen()
    assert after != before and other.folder != cell.folder
    with pytest.raises(tb.InputError, match="edited during the sweep"):
        cell.group.spec()


def test_a_folder_continues_only_with_the_same_code():
    options = {"algo": "mine.py:Mine", "out": "run", **QUICK}
    with pytest.raises(KeyboardInterrupt):
        tb.train("tws", callback=stop_after(1000), **options)
    edit_unseen("helper_of_mine.py", "old", "new")
    with pytest.raises(tb.InputError, match=r"mine\.py:Mine with other code"):
        tb.train("tws", resume=True, **options)
    edit_unseen("helper_of_mine.py", "new", "old")
    assert tb.train("tws", **options).verdict.notes == ("old",)
    Path("mine.py").unlink()
    page = tb.report("run").read_text("utf-8")
    assert "mine.py:Mine" in page and "Old." in page


def test_an_object_has_no_known_code_and_so_needs_resume():
    @dataclass(frozen=True)
    class Mine(tb.PPO):
        pass

    with pytest.raises(KeyboardInterrupt, match="--resume"):
        tb.train("tws", algo=Mine(), out="run", callback=stop_after(0), **QUICK)
    with pytest.raises(tb.InputError, match="a run of Mine, which may have changed"):
        tb.train("tws", algo=Mine, out="run", **QUICK)


@pytest.mark.slow
def test_a_sweep_finds_the_file_beside_its_own_and_knows_its_settings(tmp_path):
    (tmp_path / "study").mkdir()
    shutil.copy(EXAMPLE, "study")
    text = 'envs = ["tws"]\nsteps = 4096\nepisodes = 200\n'
    Path("study/s.toml").write_text(
        f'{text}[variants.mild]\nalgo = "overspend.py:Overspend"\nfine = 1'
    )
    (result,) = tb.sweep("study/s.toml", "out", quiet=True).results
    assert result.finished and tb.load(result.path).config["settings"]["fine"] == 1
    assert tb.sweep("study/s.toml", "out", dry_run=True).results[0].finished
    edit_unseen("study/overspend.py", "3.0", "2.0")
    assert not tb.sweep("study/s.toml", "out", dry_run=True).results[0].finished


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("Other = 1", "defines no 'Mine'"),
        ("class Mine: pass", "derives from tailbound.Method"),
        ("class Mine(tb.Method): pass", "must define init, policy, update"),
        ("class Mine(tb.PPO):\n gain: float = 1", "@dataclass"),
        ("@dataclass(frozen=True, kw_only=True)\nclass Mine(tb.PPO):\n gain: float", "a default"),
        ("@dataclass(frozen=True)\nclass Mine(tb.PPO):\n steps: int = 1", "Rename"),
        ("@dataclass(frozen=True)\nclass Mine(tb.PPO):\n shape: object = len", "number, text"),
    ],
)
def test_a_faulty_method_is_refused_before_anything_is_written(text, told):
    Path("mine.py").write_text(f"import tailbound as tb\nfrom dataclasses import *\n{text}")
    with pytest.raises(tb.InputError, match=told):
        tb.train("tws", algo="mine.py:Mine", out="run")
    assert not Path("run").exists()


def write_method(path, top):
    Path(path).parent.mkdir(exist_ok=True)
    body = "@dataclass(frozen=True)\nclass Mine(tb.PPO):\n gain: float = GAIN"
    Path(path).write_text(f"import tailbound as tb\nfrom dataclasses import *\n{top}\n{body}")


def test_two_helpers_of_one_name_are_never_confused():
    for number in (1, 2):
        write_method(f"v{number}/mine.py", "from twin_helper import GAIN")
        Path(f"v{number}/twin_helper.py").write_text(f"GAIN = {number}")
    assert algos.resolve("v1/mine.py:Mine").gain == 1
    with pytest.raises(tb.InputError, match="different names"):
        algos.resolve("v2/mine.py:Mine")


def test_an_edit_reaches_every_method_however_it_imports_the_file():
    Path("lib").mkdir()
    Path("lib/far_bits.py").write_text("GAIN = 1")
    Path("go_between.py").write_text("from far_bits import GAIN")
    write_method("one.py", "import sys\nsys.path.insert(0, 'lib')\nfrom far_bits import GAIN")
    write_method("two.py", "from go_between import GAIN")
    before = [algos.resolve(f"{name}.py:Mine") for name in ("one", "two")]
    edit_unseen("lib/far_bits.py", "1", "2")
    after = [algos.resolve(f"{name}.py:Mine") for name in ("one", "two")]
    assert [method.gain for method in before + after] == [1, 1, 2, 2]
    assert len({method.code_digest for method in before + after}) == 4


def idle(memory=Nothing(), extra=lambda key: jnp.zeros(()), metrics=(), note=lambda: ()):  # noqa: B008
    @dataclass(frozen=True)
    class Idle(tb.Method):
        def init(self, problem, key):
            return new_policy(problem, memory, (4,), key), extra(key)

        def update(self, problem, state, *_):
            return state, dict.fromkeys(metrics, 0.0)

        def policy(self, state):
            return state[0]

        def notes(self, *_):
            return note()

    return Idle()


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ({"extra": lambda key: key}, r"state\[1\] is a random key"),
        ({"extra": lambda key: jnp.array(-jnp.inf)}, r"state\[1\] is not finite"),
        ({"memory": type("Other", (Nothing,), {})()}, "loaded again"),
        ({"metrics": ["return"]}, "name is taken"),
    ],
)
def test_a_method_that_breaks_the_contract_is_told_how(fault, told):
    with pytest.raises(tb.InputError, match=told):
        tb.train("tws", algo=idle(**fault), **QUICK)


def test_a_fault_in_the_notes_does_not_cost_the_verdict():
    verdict = tb.train("tws", algo=idle(note=lambda: 1 / 0), **QUICK).verdict
    assert "ZeroDivisionError" in verdict.notes[-1]
