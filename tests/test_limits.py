from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from toys import QUICK, Dice, Endless, Scripted

import tailbound as tb
from tailbound import cgroups
from tailbound.sizes import usable_memory

STEP = [{"cost": 0}]
IMAGE = spaces.Box(0, 1, (200, 200, 3))
gym.register("Eternal-v0", Endless, max_episode_steps=10**9)


@pytest.mark.parametrize(
    ("env", "options", "told"),
    [
        (Scripted([], observations=spaces.Discrete(10**12)), {}, "limit is 131,072"),
        (Scripted([], spaces.Discrete(10**9)), {}, "limit is 16,384"),
        ("Eternal-v0", {}, "from 1 to 1,000,000. Give one"),
        (Dice, {"horizon": 10**6 + 1}, "horizon must be"),
        (Dice, {"constraint": [f"max(cost) <= {i}" for i in range(17)]}, "limit is 16"),
        (Scripted(STEP, observations=IMAGE), {"num_envs": 2**16}, "GB of memory.*num_envs"),
        (Dice, {"workers": 0}, "workers must be"),
        (Dice, {"callback": "print"}, "callback must be"),
    ],
)
def test_what_is_past_a_limit_is_refused_before_anything_is_written(env, options, told, tmp_path):
    with pytest.raises(tb.InputError, match=told):
        tb.train(env, out=tmp_path / "run", **options)
    assert not any(tmp_path.iterdir())


def test_numbers_that_overflow_are_an_error_and_not_a_policy():
    env = gym.wrappers.TransformReward(Dice(), lambda reward: np.float32(1e30) * reward)
    with pytest.raises(tb.InputError, match="overflowed"):
        tb.train(env, **QUICK)


V1, V2 = "cgroup cgroup rw,cpu,memory", "cgroup2 cgroup2 rw"
JOB = "/slurm/job_1/step_0"


@pytest.fixture
def contain(tmp_path, monkeypatch):
    """On a machine of 1,000 bytes with 900 free."""

    def write(groups, top, kind, files):
        mount = f"{tmp_path}/control\\040groups"
        texts = {f"control groups/{name}": text for name, text in files.items()}
        texts["cgroup"] = groups
        texts["mountinfo"] = (
            f"1 0 8:1 / / rw - ext4  rw\n2 1 0:9 {top} {mount} rw shared:9 - {kind}"
        )
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(total=1000, available=900)
    )
    return write


@pytest.mark.parametrize(
    ("groups", "top", "kind", "files", "usable"),
    [
        ("0::/", "/", V2, {"memory.max": 300}, 300),
        ("0::/", "/", V2, {"memory.max": "max"}, 1000),
        ("0::/", "/", V2, {"memory.max": 5000}, 1000),
        ("0::/", "/", V2, {"memory.max": 300, "memory.high": 200}, 200),
        (f"0::{JOB}", "/", V2, {f"{JOB}/memory.max": 400, "slurm/job_1/memory.max": 300}, 300),
        (f"0::{JOB}", "/", V2, {f"{JOB}/memory.max": 400, "slurm/job_2/memory.max": 300}, 400),
        ("0::/a:b", "/", V2, {"a:b/memory.max": 300}, 300),
        (f"4:cpu,memory:{JOB}\n0::/", "/", V1, {"slurm/job_1/memory.limit_in_bytes": 300}, 300),
        (f"4:cpu,memory:{JOB}", "/slurm", V1, {"job_1/memory.limit_in_bytes": 300}, 300),
        ("4:cpu,memory:/docker/a", "/docker/a", V1, {"memory.limit_in_bytes": 300}, 300),
        ("4:cpu,memory:/docker/a", "/", V1, {"memory.limit_in_bytes": 300}, 300),
        ("4:cpu,memory:/", "/", V1, {"memory.limit_in_bytes": 2**63 - 4096}, 1000),
        ("4:cpu,memory:/", "/", V1, {"memory.stat": "rss 1\nhierarchical_memory_limit 300"}, 300),
    ],
)
def test_usable_memory_is_the_least_limit_above_us(groups, top, kind, files, usable, contain):
    contain(groups, top, kind, files)
    assert usable_memory() == usable
    assert usable_memory(free=True) == min(usable, 900)


@pytest.mark.parametrize(
    ("groups", "kind", "names", "statistics"),
    [
        ("0::/", V2, ("max", "current"), "active_file 20\ninactive_file 30"),
        (
            "4:memory:/",
            V1,
            ("limit_in_bytes", "usage_in_bytes"),
            "active_file 1\ntotal_active_file 50",
        ),
    ],
)
def test_free_memory_leaves_out_what_is_in_use_but_not_the_cache(
    groups, kind, names, statistics, contain
):
    limit, used = (f"memory.{name}" for name in names)
    contain(groups, "/", kind, {limit: 300, used: 150, "memory.stat": statistics})
    assert (usable_memory(), usable_memory(free=True)) == (300, 200)


def test_without_control_groups_the_machines_memory_is_usable(contain):
    assert (usable_memory(), usable_memory(free=True)) == (1000, 900)


def test_a_batch_past_a_containers_limit_is_refused(contain):
    contain("0::/", "/", V2, {"memory.max": 300})
    with pytest.raises(tb.InputError, match="this container or job has"):
        tb.train("gamble")
