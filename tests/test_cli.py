import json
import signal
import subprocess
import sys
import time

import pytest

import tailbound as tb
from tailbound.cli.main import run

TRAIN = ["train", "tws", "--steps", "4e3", "--episodes", "400", "--width", "8"]
COMMAND = [sys.executable, "-m", "tailbound.cli"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_train_evaluate_and_export(capsys, tmp_path):
    assert run([*TRAIN, "--constraint", "mean(cost) <= 60", "--json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert printed.err.startswith("tws: episodes may average a cost of at most 60.")
    assert {"status", "episodes", "mean_return", "checks", "steps", "seconds"} <= set(result)
    assert {"constraint", "status", "estimate", "lower", "upper", "limit"} <= set(
        result["checks"][0]
    )
    (folder,) = (tmp_path / "runs").iterdir()

    assert run(["evaluate", str(folder), "--episodes", "400"]) == 0
    assert capsys.readouterr().out.startswith("MET  mean(cost) is ")
    assert run(["evaluate", str(folder), "--episodes", "10"]) == 4
    assert "30 episodes would probably settle it" in capsys.readouterr().out
    limits = ["--constraint", "max(cost) <= 60", "--constraint", "max(cost) <= 20"]
    assert run(["evaluate", str(folder), *limits, "--json"]) == 3
    assert [c["status"] for c in json.loads(capsys.readouterr().out)["checks"]] == [
        "met",
        "violated",
    ]
    assert run(["export", str(folder), "--out", "deploy/tws.onnx"]) == 0
    assert run(["evaluate", "deploy/tws.onnx", "--constraint", "none"]) == 0
    assert "UNCONSTRAINED" in capsys.readouterr().out


def test_a_methods_settings_are_flags_and_a_baseline_says_what_it_holds(capsys):
    run([*TRAIN, "--algo", "ppo-lag", "--multiplier", "pid", "--discount", "0.9", "--out", "run"])
    settings = tb.load("run").config["settings"]
    assert (settings["multiplier"], settings["learning"]["discount"]) == ("pid", 0.9)
    assert "ppo-lag trains for mean(cost) <= 40" in capsys.readouterr().err


def test_the_flags_for_ones_own_environment(capsys, tmp_path):
    text = "import gymnasium, toys\ndef stop(row):\n    return row['steps'] < 512\n"
    text += "def make(cost, cap=0):\n"
    text += "    return toys.Scripted([{'cost': cost}], gymnasium.spaces.Box(-9, 9, (2,)))"
    (tmp_path / "mine.py").write_text(text)
    train = ["train", "mine.py:make", "--env-kwargs", '{"cost": 1, "cap": Infinity}']
    train += ["--steps", "4096", "--constraint", "max(cost) <= 1", "--callback", "mine.py:stop"]
    assert run([*train, "--action-bounds", "-1", "[2, 3]", "--workers", "1", "--out", "a"]) == 0
    assert run([*train, "--init", "a", "--eval-env-kwargs", '{"cost": 2}', "--out", "b"]) == 3
    second = tb.load("b")
    assert (second.steps, second.policy.actions.high) == (512, (2, 3))
    assert (second.config["init"], second.verdict.checks[0].estimate) == ("a", 2)


def test_list(capsys):
    assert run(["list", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert len(listed["tasks"]) == 16 and "quadrotor" in str(listed["tasks"]["uav"])
    assert len(listed["methods"]) == 16 and list(listed["methods"])[:2] == ["tail-sac", "tail-ppo"]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train", "gambel"], "Did you mean 'gamble'"),
        (["train", "gamble", "--algo", "tailppo"], "Did you mean 'tail-ppo'"),
        (["train", "gamble", "--constraint", "mean(sum(fuel)) <= 1"], "Keys seen: cost"),
        (["train", "gamble", "--constraint", "cvar(cost, 0.1) <= 8"], "worst=10%"),
        (["train", "gamble", "--algo", "rac", "--constraint", "none"], "use tail-ppo"),
        (["train", "gamble", "--steps", "0"], "steps must be"),
        (["train", "gamble", "--seed", "-1"], "seed must be"),
        (["train", "gamble", "--env-kwargs", "{size: 8}"], "not JSON"),
        (["train", "gamble", "--env-kwargs", '{"size": 8}'], "'size'"),
        (["train", "Blackjack-v1", "--constraint", "mean(cost) <= 1"], "never appears"),
        (["evaluate", "nowhere"], "not a run"),
        (["evaluate", "typo.onnx"], "no file typo.onnx"),
        (["export", "nowhere"], "not a run"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(arguments, told, capsys, tmp_path):
    assert run(arguments) == 2
    printed = capsys.readouterr()
    assert printed.err.startswith("error: ") and told in printed.err
    assert printed.err.count("error: ") == 1 and not printed.out
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "told"),
    [(["--discount", "2"], "from 0 to 1"), (["--step", "5"], "--steps"), (["--steps", "x"], "2e5")],
)
def test_a_bad_flag_exits_2_and_names_the_fix(flags, told, capsys, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        run(["train", "gamble", *flags])
    assert told in " ".join(capsys.readouterr().err.split())
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
@pytest.mark.slow
def test_sigterm_saves_a_checkpoint_and_exits_130(tmp_path):
    with subprocess.Popen([*COMMAND, "train", "tws", "--steps", "1e8", "--out", "run"]) as process:
        while not (tmp_path / "run" / "metrics.csv").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert (tmp_path / "run" / "checkpoint.safetensors").exists()


def test_help_does_not_wait_for_jax():
    code = "import sys, tailbound.cli.main as c; c.run(['--help']); assert 'jax' not in sys.modules"
    assert "evaluate" in subprocess.check_output([sys.executable, "-c", code], text=True)
