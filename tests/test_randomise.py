"""A range of worlds, of which each episode draws one."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from toys import Dice, job_of

import tailbound as tb
from tailbound.cli.flags import ranges
from tailbound.cli.parsing import parse
from tailbound.envs.host.env import HostEnv
from tailbound.envs.naming import factory_for
from tailbound.envs.worlds import randomised


class Lever(gym.Env):
    """A pull moves it by a hidden gain, and the return is best for a pull of 1/gain."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(0, 2, (1,))

    def __init__(self, gain=1.0, arms=1, size=1, noise=0.0):
        self.twice, self.arms = 2 * gain, arms
        self.observation_space = gym.spaces.Box(-9, 9, (size,))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(self.observation_space.shape, np.float32), {}

    def step(self, action):
        self.t, moved = self.t + 1, np.float32(action * self.twice / 2)
        info = {"gain": self.twice / 2, "arms": self.arms}
        return moved, -abs(float(moved[0]) - 1), False, self.t == 8, info


class Compiled:
    observation_space, action_space, horizon = Lever.observation_space, Lever.action_space, 8

    def __init__(self, gain=1.0, bias=0.0):
        self.gain, self.bias = gain, float(bias)

    def reset(self, key):
        return jnp.zeros(1)

    def observe(self, state):
        return state

    def step(self, state, action, key):
        return tb.Step(
            action * self.gain, -abs(action[0] * self.gain - 1), False, {"gain": self.gain}
        )


def pull(observation):
    return np.ones(1, np.float32)


def drawn(env, signal, given, **options):
    limit = f"mean(last({signal})) <= 99"
    verdict = tb.evaluate(pull, env, limit, randomise=given, episodes=200, quiet=True, **options)
    return verdict, verdict.totals[f"last({signal})"]


@pytest.mark.parametrize("env", [Lever, Compiled])
def test_each_episode_draws_its_level_uniformly_from_its_seed_and_the_verdict_says_so(env):
    verdict, gains = drawn(env, "gain", {"gain": (0.5, 2)})
    assert stats.kstest(gains, stats.uniform(0.5, 1.5).cdf).pvalue > 0.01
    assert verdict.totals["return"] == pytest.approx(-8 * abs(gains - 1), abs=1e-4)
    assert verdict.status == "met" and not verdict.notes
    assert "drew its own gain, from 0.5 to 2" in str(verdict)
    assert verdict.to_json()["randomise"] == {"gain": [0.5, 2]}


def test_an_argument_that_counts_is_drawn_whole_unless_its_ends_are_not():
    assert set(drawn(Lever, "arms", {"arms": (1, 3)})[1]) == {1, 2, 3}
    assert len(set(drawn(Lever, "arms", {"env.arms": (1.0, 3.0)})[1])) == 200


def test_noise_has_one_size_in_an_episode_and_leaves_the_world_alone():
    env, sizes = HostEnv(randomised(factory_for(Lever), {"noise": (0, 2)}).host_config), []
    for seed in range(100):
        env.reset(seed)
        steps = [env.step(pull(None)) for _ in range(8)]
        assert not any(step.reward for step in steps)
        sizes += [(step.observation[0] - 1) / env.levels["noise"] for step in steps]
    assert stats.kstest(sizes, "norm").pvalue > 0.01


def test_masses_are_scaled_from_the_usual_ones_at_every_reset():
    pytest.importorskip("mujoco")
    usual = gym.make("Hopper-v5").unwrapped.model.body_mass
    env = HostEnv(randomised(factory_for("Hopper-v5"), {"mass": (0.5, 1.5)}).host_config)
    for seed in (1, 2, 1):
        env.reset(seed)
        assert env.simulator.env.unwrapped.model.body_mass == pytest.approx(
            env.levels["mass"] * usual
        )


@pytest.mark.parametrize(
    ("env", "given", "message"),
    [
        (Lever, {"gains": (1, 2)}, "Did you mean 'gain'"),
        (Lever, {"gain": (2, 1)}, "a low and a high number"),
        (Lever, {"gain": 2}, "a low and a high number"),
        (Lever, "gain", "a range for each name"),
        (Lever, {"size": (1, 2)}, "changes the spaces"),
        (Lever, {"attack": (0, 1)}, "for stress"),
        (Lever, {"mass": (1, 2)}, "MuJoCo"),
        (Lever, {"noise": (-1, 1)}, "0 or more"),
        (Dice(), {"generator": (0, 1)}, "no numeric argument"),
        (Compiled, {"bias": (0, 1)}, "only in jax.numpy"),
    ],
)
def test_a_range_that_cannot_be_is_refused(env, given, message):
    with pytest.raises(tb.InputError, match=message):
        tb.train(env, randomise=given)


def test_the_flag_is_read_as_people_type_it():
    typed = parse("train", ["x", "--randomize", "a=−1.:2e1", "--randomise", " env.noise = 1 .. 3"])
    assert ranges(typed.randomise) == {"a": [-1.0, 20.0], "env.noise": [1, 3]}
    assert (ranges(()), ranges(("none",))) == (None, {})
    for words in ("mass=0,5:1,5",), ("mass=1",), ("mass=1:2", "mass=1:3"):
        with pytest.raises(tb.InputError, match="--randomise"):
            ranges(words)


def test_a_range_turns_the_memory_on_unless_it_is_declined():
    histories = [
        job_of(Lever, randomise={"gain": (0.5, 2)}, **given).problem.senses.history
        for given in ({}, {"history": 0}, {"algo": "ppo"})
    ]
    assert histories == [8, 0, 0]


def test_a_policy_tells_which_world_it_is_in_and_later_verdicts_keep_the_range(tmp_path):
    """No pull that ignores the past gets more than −2.1."""
    options = {"steps": 600_000, "episodes": 1000, "out": tmp_path, "quiet": True}
    run = tb.train(Compiled, randomize={"gain": (0.5, 2)}, **options)
    assert run.verdict.mean_return > -1.3
    assert tb.load(tmp_path).verdict.randomise == run.config["randomise"] == {"gain": [0.5, 2]}
    table = tb.replay(run, env=Compiled)
    assert table.faithful and table["drawn.gain"] == pytest.approx(table["gain"])
    later = [
        tb.evaluate(run, Compiled, episodes=9, quiet=True, **given).randomise
        for given in ({}, {"randomise": {}}, {"env_kwargs": {"gain": 1.0}})
    ]
    assert later == [{"gain": [0.5, 2]}, {}, {}]
    (level,) = tb.stress(run, "gain", [1.5], env=Compiled, episodes=20, quiet=True).levels
    assert level.risks[0] == pytest.approx(level.mean_return, abs=0.3)
