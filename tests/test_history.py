"""A policy's memory of its observations, and the trial that decides whether it gets one."""

import field
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy.signal import lfilter
from toys import Dice, Ledge, job_of, stop_after

import tailbound as tb
from tailbound.envs.tasks.point_goal import PointGoal
from tailbound.policy.fading import Fading
from tailbound.runs.exported import Exported


class Cue(gym.Env):
    """A light shows a side at the first step only. Naming that side at the fourth pays 1."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.side = 0, self.np_random.integers(2)
        return np.float32([2 * self.side - 1]), {}

    def step(self, side):
        self.t += 1
        over = self.t == 4
        return np.zeros(1, np.float32), float(over and side == self.side), over, False, {}


def blind_cartpole():
    space = spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x[::2], space)


class LatePendulum(gym.ActionWrapper):
    """Its motor obeys two steps late, which explains only a tenth of any change."""

    def __init__(self):
        super().__init__(gym.make("Pendulum-v1"))

    def reset(self, **options):
        self.sent = [np.zeros(1, np.float32)] * 2
        return self.env.reset(**options)

    def action(self, torque):
        self.sent.append(torque)
        return self.sent.pop(0)


def test_each_average_is_a_first_order_filter_that_starts_at_the_first_observation():
    fading, rng = Fading(9, 2, 1), np.random.default_rng(0)
    seen, done, averages = rng.normal(size=(20, 2)), rng.uniform(-1, 1, (20, 1)), np.zeros(9)
    for step, (observation, sample) in enumerate(zip(seen, done, strict=True)):
        recalled = fading.recall(averages, observation, step == 0, np)
        averages = fading.moved(recalled, observation, sample, np)
    assert fading.rates == pytest.approx([1, 1 / 3, 1 / 9])
    for rate, row in zip(fading.rates, averages.reshape(3, 3), strict=True):
        filtered = lfilter([rate], [1, rate - 1], np.c_[seen - seen[0], done], axis=0)[-1]
        assert row == pytest.approx(filtered + np.r_[seen[0], 0], abs=1e-5)


@pytest.mark.parametrize("env", [blind_cartpole, LatePendulum, Cue, field.load("dosing").env])
def test_the_trial_finds_what_is_hidden(env):
    assert job_of(env, steps=20_000).problem.senses.history > 0


@pytest.mark.parametrize("env", ["CartPole-v1", "Acrobot-v1", Dice, field.load("queueing").env])
def test_and_finds_nothing_where_nothing_is(env):
    assert job_of(env, steps=20_000).problem.senses.history == 0


def test_nor_where_the_past_helps_with_a_few_of_many_readings_and_blurs_the_rest():
    assert job_of(PointGoal, steps=1_000_000, repeat=4).problem.senses.history == 0


@pytest.mark.parametrize("algo", ["tail-ppo", pytest.param("tail-sac", marks=pytest.mark.slow)])
def test_a_cue_is_remembered_by_the_run_its_folder_and_its_file(algo, tmp_path, capsys):
    run = tb.train(Cue, algo=algo, steps=16_000, out=tmp_path / "run")
    assert "(history=4)" in capsys.readouterr().err
    assert run.verdict.mean_return > 0.97
    for policy in (run.path, tb.export(run, tmp_path / "policy.onnx")):
        assert tb.evaluate(policy, Cue, episodes=100, quiet=True).mean_return > 0.97


def test_without_a_history_the_cue_is_lost():
    run = tb.train(Cue, history=0, steps=16_000, episodes=400, quiet=True)
    assert run.verdict.mean_return < 0.6


def test_a_held_action_leaves_the_averages_alone_in_every_way_of_acting(tmp_path):
    options = {"algo": "tail-sac", "history": 6, "repeat": 2, "steps": 2048, "quiet": True}
    with pytest.raises(KeyboardInterrupt):
        tb.train(Ledge, out=tmp_path / "run", callback=stop_after(1000), **options)
    run = tb.train(Ledge, out=tmp_path / "run", resume=True, **options)
    exported = Exported(tb.export(run, tmp_path / "policy.onnx"))
    ours, theirs = run.policy.episode(0), exported.episode(0)
    seen = np.random.default_rng(0).normal(size=(6, 1))
    actions = [ours.act(observation) for observation in seen]
    assert np.allclose(actions, [theirs.act(observation) for observation in seen], atol=1e-5)
    skipping = run.policy.episode(0)
    assert np.array_equal(actions, [skipping.act(x) for x in seen[::2].repeat(2, axis=0)])
    assert job_of(Ledge, init=run).problem.senses.history == 6


@pytest.mark.parametrize(("given", "meant"), [("Auto ", 0), ("12", 12), (np.int64(3), 3), (0, 0)])
def test_a_history_may_be_typed_as_text(given, meant):
    assert job_of(Dice, history=given, steps=100).problem.senses.history == meant


@pytest.mark.parametrize(
    "given", [{"history": -1}, {"history": "yes"}, {"history": True}, {"history": 4, "algo": "ppo"}]
)
def test_a_history_that_cannot_be_had_is_refused(given):
    with pytest.raises(tb.InputError, match="history"):
        job_of(Dice, **given)
