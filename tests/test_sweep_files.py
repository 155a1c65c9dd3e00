"""What a sweep file multiplies out to, and what it is told when it is wrong. Nothing trains."""

import codecs
import inspect
import unicodedata

import pytest

import tailbound as tb
from tailbound.sweeps import cell, keys
from tailbound.sweeps.study import read

STUDY = """# Étude
envs = ["gamble"]
algos = ["tail-ppo", "régulé"]
constraints = ["cvar(cost, 0.9) <= 8", "CVaR(cost, worst=10%) ≤ 12"]
seeds = [0, 1, 2]

[variants."régulé"]
algo = "ppo-lag"
multiplier = "pid"
"""


@pytest.fixture
def folders(tmp_path):
    def folders(text):
        (tmp_path / "study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [cell.folder for cell in read(tmp_path / "study.toml").cells]

    return folders


def test_lists_multiply_into_readable_folders(folders):
    found = folders(STUDY)
    assert len(found) == 12
    assert found[0] == "gamble/cvar-cost-0.9-le-8/tail-ppo/seed-0"
    assert found[-1].startswith("gamble/cvar-cost-0.9-le-12/regule,algo=ppo-lag,multiplier=pid_")


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + STUDY.encode(),
        codecs.BOM_UTF8 + STUDY.replace("\n", "\r\n").encode(),
        unicodedata.normalize("NFD", STUDY),
        STUDY.replace('algos = ["tail-ppo", "régulé"]', 'algos = ["tail-ppo", "re\u0301gulé"]'),
        STUDY.replace('envs = ["gamble"]', "env = 'gamble'").rstrip(),
    ],
    ids=["bom", "crlf", "decomposed", "mixed", "singular"],
)
def test_a_file_as_editors_save_it_gives_the_same_sweep(folders, saved):
    assert folders(saved) == folders(STUDY)


def test_blocks_have_their_own_arguments_over_shared_defaults(folders):
    text = """
        algos = ["ppo", "slow"]
        steps = 1e4
        [variants.slow]
        algo = "rac"
        learning-rate = [0.001, 0.002]
        [[block]]
        envs = ["tws"]
        [[block]]
        envs = ["gamble"]
        algos = ["tail-ppo"]
        constraints = [["mean(cost) <= 5", "prob(cost > 8) <= 5%"], "none"]
        steps = 500
    """
    assert folders(text) == [
        "tws/cvar-cost-0.9-le-40/ppo,steps=10000/seed-0",
        "tws/cvar-cost-0.9-le-40/slow,algo=rac,learning_rate=0.001,steps=10000/seed-0",
        "tws/cvar-cost-0.9-le-40/slow,algo=rac,learning_rate=0.002,steps=10000/seed-0",
        "gamble/mean-cost-le-5+prob-cost-gt-8-le-0.05/tail-ppo,steps=500/seed-0",
        "gamble/unconstrained/tail-ppo,steps=500/seed-0",
    ]


def test_a_sweep_grows_without_moving_a_run_and_runs_nothing_twice(folders):
    small = folders('envs = ["gamble"]\ndiscount = 0.9')
    grown = """
        envs = ["gamble", "tws", "gamble"]
        constraints = ["cvar(cost, 0.9) <= 8", "cvar(cost,worst=10%)<=8.0"]
        discount = [0.9, 1]
        seeds = [0, 1, 1]
    """
    assert set(small) < set(folders(grown))
    assert len(folders(grown)) == 8


def test_any_name_gives_one_safe_folder_of_its_own():
    labels = ["../up", "..", "a/b", "a b", "a:b", "<b>", "x" * 400, "x" * 401, "日本語" * 50]
    variants = {label: {"algo": "ppo"} for label in labels}
    parts = [c.folder.split("/") for c in read({"envs": ["tws"], "variants": variants}).cells]
    assert {len(path) for path in parts} == {4}
    assert len({path[2] for path in parts}) == len(labels)
    assert all(len(path[2].encode()) < 100 and not path[2].startswith(".") for path in parts)


def test_every_argument_of_train_has_a_place():
    known = {*keys.PLURALS.values(), *cell.ARGUMENTS, *cell.CONDUCT, "out", "quiet", "randomize"}
    assert set(inspect.signature(tb.train).parameters) == known


def test_arguments_and_settings_reach_the_run():
    study = {"envs": "x.py:E", "algo": "rac", "action_bounds": [0, [1, 2]], "quantiles": 4}
    study |= {"constraint": "mean(cost) <= 1"}
    (only,) = read(study | {"env_kwargs": {"sizes": [1, 2]}, "width": 8, "num_envs": 3}).cells
    spec = only.group.spec()
    assert spec.algo == tb.RAC(tb.Critics(quantiles=4), tb.Learning(width=8))
    assert (spec.action_bounds, spec.env_kwargs) == ([0, [1, 2]], {"sizes": [1, 2]})
    assert spec.num_envs == 3


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("seds = [0]", "unknown key 'seds'. Did you mean 'seeds'"),
        ("algorithms = ['ppo']", "Did you mean 'algos'"),
        ("[variants.a]\nalgo = 'ppo'\nlearning_rat = 1", "variant 'a'.*mean 'learning_rate'"),
        ("[[block]]\n[[block]]\nstpes = 1", "block 2: .*Did you mean 'steps'"),
        ("[[blocks]]", "Did you mean 'block'"),
        ("[block]", r"\[\[block\]\]"),
        ("[[block]]\nenvs = ['tws']", "would never run"),
        ("[slurm]\npartiton = 'x'", "Did you mean 'partition'"),
        ("[slurm]\ntime = '4:00:00'", "minutes"),
        ("algos = ['pdi']\n[variants.pid]\nalgo = 'ppo-lag'", "Did you mean 'pid'"),
        ("algos = ['ppo']\n[variants.pid]\nalgo = 'ppo-lag'", "'pid' is never run"),
        ("[variants.pid]\nmultiplier = 'pid'", "needs one method"),
        ("[variants.ppo]\nseeds = [1]", "Move it above"),
        ("algos = ['ppo']\nmultiplier = 'pid'", "ppo has no setting multiplier"),
        ("algos = ['rac']\nconstraints = ['none']", "rac on gamble: rac takes exactly one"),
        ("constraint = ['mean(cost) <= 1', 'max(cost) <= 2']", r"constraints = \[\[a, b\]\]"),
        ("constraints = ['cvar(cost, 0.1) <= 8']", "worst=10%"),
        ("seeds = 3", r"seeds = \[0, 1, 2\]"),
        ("seeds = []", "empty list"),
        ("seeds = [0, -1]", "seed must be a whole number"),
        ("seed = 0\nseeds = [1]", "given twice"),
        ("steps = '1e6'", "steps must be a whole number"),
        ("discount = [0.9, 2]", "discount must be"),
        ("deterministic = 'no'", "true or false"),
        ("out = 'here'", "is for the command"),
        ("algos = [“ppo”]", "line 2.*straight quotes"),
        (f"seeds = {list(range(400))}\nwidth = {list(range(1, 400))}", "limit is 100,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_fix(folders, lines, message):
    with pytest.raises(tb.InputError, match=f"(?s)study.toml: .*{message}"):
        folders(f"envs = ['gamble']\n{lines}")


def test_another_encoding_is_refused_and_not_misread(folders):
    with pytest.raises(tb.InputError, match="Save it as UTF-8"):
        folders(STUDY.encode("utf-16"))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"envs": ["gambel"]}, "Did you mean 'gamble'"),
        ({"envs": ["tws"], "constraints": ["mean(sum(cots)) <= 1"]}, "Did you mean 'cost'"),
    ],
)
def test_the_last_block_is_checked_before_the_first_runs(tmp_path, last, message):
    with pytest.raises(tb.InputError, match=message):
        tb.sweep({"block": [{"envs": ["tws"]}, last]}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(tb.InputError, match="already holds other files"):
        tb.sweep({"envs": ["tws"]}, tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"
