"""Each case has a process of its own, since MuJoCo's handler and its import are global."""

import subprocess
import sys

import pytest

ROBOT = '''
import os
import gymnasium as gym
import numpy as np

XML = "<mujoco><worldbody><body><joint/><geom size='1'/></body></worldbody></mujoco>"


class Robot(gym.Env):
    """It imports MuJoCo as late as it can, and warns at once, at every step, and in a worker."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, parent):
        import mujoco

        self.model, self.parent = mujoco.MjModel.from_xml_string(XML), parent
        self.break_down("qpos", 0)

    def break_down(self, part, time):
        import mujoco

        data = mujoco.MjData(self.model)
        data.time, getattr(data, part)[0] = time, np.nan
        mujoco.mj_step(self.model, data)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.break_down("qvel", self.np_random.random())
        if os.getpid() != self.parent:
            self.break_down("qfrc_applied", self.np_random.random())
        return np.zeros(1, np.float32), 0.0, True, False, {}
'''
PLAY = """
import os
from tailbound.envs.host.process_vec_env import open_vec_env
from tailbound.envs.naming import factory_for
from tailbound.envs.info import inspect_env
from tailbound.risk.constraint import totals_of

env_info = inspect_env(factory_for("robot.py:Robot", {"parent": os.getpid()}), totals_of(()), 1)
with open_vec_env(env_info, 6, 100, 3, print) as vec_env:
    assert vec_env.processes == 3
"""
KINDS = ("QPOS", "QVEL", "QACC")


@pytest.fixture
def python(tmp_path):
    def run(code):
        (tmp_path / "robot.py").write_text(ROBOT)
        command = [sys.executable, "-B", "-c", code]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert [path.name for path in tmp_path.iterdir()] == ["robot.py"]
        return done

    return run


def test_a_warning_shows_once_among_all_copies_and_workers_and_leaves_no_log(python):
    done = python(PLAY)
    assert [(done.stdout + done.stderr).count(kind) for kind in KINDS] == [1, 1, 1]


def test_a_users_own_handler_gets_the_warnings(python):
    done = python(f"import mujoco\nmujoco.set_mju_user_warning(print)\n{PLAY}")
    assert all(kind in done.stdout and kind not in done.stderr for kind in KINDS)
    assert done.stdout.count("QPOS") > 1


def test_mujoco_is_not_imported_for_an_environment_that_does_not_use_it(python):
    code = "import sys, tailbound as tb\ntb.check('CartPole-v1', episodes=1)\nprint(*sys.modules)"
    assert "mujoco" not in python(code).stdout.split()
