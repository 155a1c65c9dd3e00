"""What every method and every task must do. A new one is picked up from the lists.

Each method and each task is checked by itself, and every pair of them under `-m slow`.
"""

import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import Ledge, job_of, same_arrays

import tailbound as tb
from tailbound import algos
from tailbound.envs import tasks
from tailbound.runs import files, loop
from tailbound.runs.config import flattened
from tailbound.runs.exported import Exported
from tailbound.runs.job import resolve

EXAMPLE = f"{Path(__file__).parents[1] / 'examples' / 'overspend.py'}:Overspend"
VARIANTS = {name: (name, {}) for name in algos.METHODS} | {
    "saute": ("saute", {"simmer": True}),
    "wcsac-iqn": ("wcsac", {"critic": "iqn"}),
    "own": (EXAMPLE, {}),
}
ON_THE_RETURN, ON_A_COST = ("cppo", "pg-cmdp"), ("rac", "rac-paper", "saute")
NEAR_TWINS = "rac-paper", "wcsac-iqn", "pg-cmdp", "vpg", "trpo", "ppo", "focops", "sac-lag"
SMALLER = {"tail-sac": {"critic_width": 4, "batch": 16, "updates": 64, "curves": True}}
SMALL = {"steps": 2048, "num_envs": 8, "episodes": 40, "quiet": True}


def small(variant):
    name, settings = VARIANTS[variant]
    return algos.configured(name, settings | {"width": 4} | SMALLER.get(name, {}))


def checkpoint(run):
    return files.read_tree(run.path / "checkpoint.safetensors")[0] | {"seconds": 0}


def assert_ships_whole(run, observations):
    """The verdict judges the constraints as written, and the files act as the policy does."""
    assert [check.constraint for check in run.verdict.checks] == run.config["constraints"]
    loaded = tb.load(run.path)
    assert same_arrays(loaded.policy, run.policy) and str(loaded.verdict) == str(run.verdict)
    exported = Exported(tb.export(run.policy, run.path / "policy.onnx"))
    ours, theirs = loaded.policy.episode(0), exported.episode(0)
    observations.seed(0)
    for previous in [(), *[({"cost": 0.5}, 1.0)] * 5]:
        seen = observations.sample()
        assert ours.act(seen, *previous) == pytest.approx(theirs.act(seen, *previous), abs=1e-3)


@pytest.mark.parametrize(
    "variant", [pytest.param(v, marks=[pytest.mark.slow] * (v in NEAR_TWINS)) for v in VARIANTS]
)
def test_a_method_is_judged_saved_exported_and_continued(variant, tmp_path, monkeypatch):
    limit = "cvar(return, 0.9) >= 0.5" if variant in ON_THE_RETURN else "cvar(cost, 0.9) <= 1"
    options, rows = {"algo": small(variant), "resume": True, **SMALL}, []
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)

    def copy_midway(row):
        rows.append(row)
        if len(rows) == 3:
            deadline = time.monotonic() + 60
            while not (tmp_path / "whole/checkpoint.safetensors").exists():
                assert time.monotonic() < deadline
                time.sleep(0.01)  # it is written in the background
            shutil.copytree(
                tmp_path / "whole", tmp_path / "cut", ignore=shutil.ignore_patterns("*.partial")
            )

    whole = tb.train(Ledge, limit, out=tmp_path / "whole", callback=copy_midway, **options)
    assert np.isfinite(list(rows[-1].values())).all()
    assert_ships_whole(whole, Ledge.observation_space)
    assert not [key for key in checkpoint(whole) if re.search(r"inner_state|\.[mn]u\b", key)]

    later = []
    continued = tb.train(Ledge, limit, out=tmp_path / "cut", callback=later.append, **options)
    assert 0 < len(later) < len(rows)
    assert same_arrays(checkpoint(continued), checkpoint(whole))
    assert str(continued.verdict) == str(whole.verdict)


@pytest.mark.parametrize("name", tasks.NAMES)
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric|wrapper|unwrapped)")
def test_a_task_is_a_gymnasium_environment_that_each_method_takes_or_refuses(name):
    env = gym.make(f"tailbound/{name}-v0", render_mode="rgb_array")
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    ends = [any(env.step(env.action_space.sample())[2:4]) for _ in range(tasks.HORIZONS[name])]
    if name.endswith("-velocity"):  # these can fall over, and MuJoCo draws them
        assert ends[-1]
    else:
        assert ends.index(True) == len(ends) - 1
        assert env.render().std() > 0

    first, task = job_of(name), tasks.load(name)
    assert first.env_info.horizon == tasks.HORIZONS[name] and not first.config()["own_env"]
    assert set(task.settings) <= set(flattened(first.config()["settings"]))
    for variant, (algo, settings) in VARIANTS.items():
        spec = replace(first.spec, algo=algos.configured(algo, settings))
        if refuses(variant, name):
            with pytest.raises(tb.InputError, match="use tail-ppo"):
                resolve(spec, first.envs)
            continue
        config = resolve(spec, first.envs).config()
        used = flattened(config["settings"])
        if variant == "tail-sac":  # presets are for methods that take many steps
            assert config["steps"] < 1.01e6 and None not in used.values()
            continue
        assert config["steps"] == pytest.approx(task.steps, rel=0.01)  # all have the same budget
        unset = {key for key, value in used.items() if value is None}
        assert unset <= {"margin", "unsafe_reward", "floor"}  # `resolved` has the floors
        for key in {"width", "discount", "recency"} & set(task.settings):
            assert (config["resolved"] | used)[key] == task.settings[key]


def refuses(variant, task):
    if variant == "gsbf":
        return task != "uav"
    if task == "hedge":  # it has no constraint
        return variant in ("rac", "rac-paper")
    return variant in (ON_A_COST if task == "invest" else ON_THE_RETURN)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "name"), [(v, t) for v in VARIANTS for t in tasks.NAMES if not refuses(v, t)]
)
def test_a_method_trains_on_a_task(variant, name, tmp_path):
    run = tb.train(name, algo=small(variant), horizon=20, out=tmp_path, **SMALL)
    assert np.isfinite(run.verdict.mean_return)
    assert_ships_whole(run, gym.make(f"tailbound/{name}-v0").observation_space)
