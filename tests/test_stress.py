"""Disturbances, against cases whose outcome can be worked out."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm
from toys import Scripted, random_policy

import tailbound as tb
from tailbound.cli.flags import numbers
from tailbound.cli.main import run
from tailbound.envs import disturbing
from tailbound.envs.host.env import HostEnv
from tailbound.envs.naming import factory_for
from tailbound.envs.noise import continuous_entries
from tailbound.policy.memories import Nothing
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.reports import stress_charts
from tailbound.robustness import stress as stressing
from tailbound.robustness.senses import PerturbedPolicy
from tailbound.robustness.stress import Level, Stress
from tailbound.sweeps.results import Result
from tailbound.sweeps.summary import rows_of

DATA = Path(__file__).parent / "data"


class Signs(gym.Env):
    """It shows ±margin twice over, and guessing the sign wrongly costs 1."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(2)

    def __init__(self, margin=1.0, length=4, noise=0, **ignored):
        self.margin, self.length = margin, length
        assert isinstance(length, int)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.shown(), {}

    def shown(self):
        self.sign = self.np_random.integers(2)
        return np.full(2, (2 * self.sign - 1) * self.margin, np.float32)

    def step(self, action):
        right, self.t = float(action == self.sign), self.t + 1
        return self.shown(), right, self.t == self.length, False, {"cost": 1 - right}


def linear(env, weights, biases=0.0):
    """A greedy policy whose outputs are observation @ weights + biases."""
    inputs, outputs = np.shape(weights)
    plain = Normaliser(jnp.ones(()), jnp.zeros(inputs), jnp.ones(inputs))
    network = Network((), jnp.array(weights, float), (jnp.zeros(outputs) + jnp.array(biases),))
    return replace(random_policy(env, Nothing()), normaliser=plain, network=network).cooled(0)


@pytest.fixture(scope="module")
def guesser():
    return linear(Signs(), [[0, 1], [0, 1]])


def stressed(policy, perturb, levels, **options):
    options = {"env": Signs, "constraint": "mean(cost) <= 0.1", "episodes": 400} | options
    return tb.stress(policy, perturb, levels, quiet=True, **options)


@pytest.mark.parametrize("ours", [True, False])
def test_noise_misleads_as_often_as_the_normal_distribution_says(guesser, ours):
    policy = guesser if ours else lambda observation: np.int64(observation.sum() > 0)
    stress = stressed(policy, "noise", [2, 0, 1])
    wrong = [0, 4 * norm.cdf(-(2**0.5)), 4 * norm.cdf(-(2**0.5) / 2)]
    assert [at.risks[0] for at in stress.levels] == pytest.approx(wrong, abs=0.1)
    assert [at.status for at in stress.levels] == ["met", "violated", "violated"]
    assert stress.levels[2].checks[0].share_over == pytest.approx(
        1 - (1 - wrong[2] / 4) ** 4, abs=0.06
    )
    assert (stress.value_range is not None) == ours


@pytest.mark.parametrize(("kind", "distance"), [("attack", 1), ("attack-l2", 2**0.5)])
def test_an_attack_flips_the_action_just_when_it_can_reach_the_boundary(guesser, kind, distance):
    stress = stressed(guesser, kind, [0.99 * distance, 1.01 * distance], episodes=40)
    assert [at.mean_return for at in stress.levels] == [4, 0]


def test_an_attack_shrinks_a_continuous_action_and_moves_only_continuous_entries():
    space = gym.spaces.Dict(a=gym.spaces.Box(-1, 1, (2,)), b=gym.spaces.Discrete(1))
    policy = linear(Scripted([], gym.spaces.Box(-1, 1, (1,)), space), [[3], [-4], [0.5]])
    mask, start = continuous_entries(space), (policy.start(), jnp.array([0.0, 0, 1]), jnp.zeros(1))
    for kind, seen in (("attack", [-0.05, 0.05, 1]), ("attack-l2", [-0.03, 0.04, 1])):
        decision, _ = PerturbedPolicy(policy, kind, jnp.float32(0.05), mask).decide(*start)
        assert decision.inputs == pytest.approx(np.array(seen))
        assert 0 < decision.action < 0.5


def test_an_argument_of_the_constructor_keeps_its_type_and_the_others(guesser):
    stress = stressed(guesser, "length", None, env_kwargs={"margin": -1}, episodes=2)
    assert [(at.level, at.risks[0]) for at in stress.levels] == [(n, n) for n in (2, 3, 4, 5, 6)]


def test_mass_scales_every_body_of_a_copy_and_changes_how_it_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    factory = factory_for("Hopper-v5")
    both = factory, disturbing.with_mass(factory, 2)
    usual, heavy = (HostEnv(each.host_config).simulator.get("model")[0] for each in both)
    for name in ("body_mass", "body_inertia", "body_subtreemass"):
        assert getattr(heavy, name) == pytest.approx(2 * getattr(usual, name))
    assert "forward_reward_weight" in disturbing.numeric_arguments(factory)

    def push(observation):
        return np.full(3, 0.2, np.float32)

    light, same = tb.stress(push, "mass", [0.5, 1], env="Hopper-v5", episodes=3).levels
    assert same.mean_return == pytest.approx(tb.evaluate(push, "Hopper-v5", episodes=3).mean_return)
    assert abs(light.mean_return - same.mean_return) > 1


def test_a_mass_that_a_reset_would_undo_is_refused():
    class Restoring(gym.Wrapper):
        def reset(self, **options):
            self.unwrapped.model.body_mass[1:] = 3
            return super().reset(**options)

    with pytest.raises(tb.InputError, match="keep their mass"):
        tb.stress(lambda _: np.zeros(3), "mass", env=lambda: Restoring(gym.make("Hopper-v5")))


@pytest.mark.parametrize(
    ("perturb", "levels", "message"),
    [
        ("mass", None, "has none.*arguments: margin, length, env.noise"),
        ("margn", [1], "Did you mean 'margin'"),
        ("swallowed", [1], "nor an argument of Signs"),
        ("env.noise", None, "Give --levels"),
        ("noise", [-1], "0 or more"),
        ("noise", [float("nan")], "finite numbers"),
    ],
)
def test_a_disturbance_that_does_not_apply_is_an_error(guesser, perturb, levels, message):
    with pytest.raises(tb.InputError, match=message):
        stressed(guesser, perturb, levels)


def test_categories_take_no_noise_and_a_function_has_no_gradient():
    with pytest.raises(tb.InputError, match=r"continuous observations.*Discrete\(16\)"):
        tb.stress(lambda _: 0, "noise", env="FrozenLake-v1")
    with pytest.raises(tb.InputError, match="needs the policy's gradients"):
        stressed(lambda _: 0, "attack", [1])


def test_levels_as_people_type_them():
    for words in (("0", "0.5", "2"), ("0,0.5,2",), ("[0,", ".5,", "2e0]")):
        assert numbers(words) == [0, 0.5, 2]
    with pytest.raises(tb.InputError, match="decimal points"):
        numbers(("0,5", "1"))


def test_the_value_range_is_near_the_exact_one():
    """Always venturing, a step is worth 3.9 in a calm market and 2.4 in a stormy one."""
    policy = linear(gym.make("tailbound/invest-v0"), np.zeros((2, 2)), [0, 1])
    stress = tb.stress(policy, "noise", [0], env="invest", discount=0.9, quiet=True)
    best, worst = 3.9 + 3.15 * sum(0.9**k for k in range(1, 20)), 2.4
    assert stress.value_range == pytest.approx(best - worst, rel=0.05)


def test_a_long_tasks_time_limit_is_not_taken_for_a_range_of_values(guesser):
    options = {"env_kwargs": {"length": 10**6}, "horizon": 100, "episodes": 8}
    assert stressed(guesser, "noise", [0], discount=0.9, **options).value_range < 0.6  # and not 9


def test_no_violation_is_hidden_by_a_later_test_or_by_another_seed(tmp_path):
    def save(seed, episodes, **statuses):
        checks = tb.load(DATA / "format-2/tail-ppo").verdict.checks
        levels = tuple(Level(float(x[1:]), s, 1, (1,), checks) for x, s in statuses.items())
        (tmp_path / str(seed)).mkdir(exist_ok=True)
        stress = Stress("noise", "t", {}, 20, episodes, 0, levels, 1, 0.99)
        stressing.save(tmp_path / str(seed), stress)

    save(0, 1000, _0="met", _4="violated")
    save(0, 10, _1="met", _4="undecided")
    save(1, 1000, _0="met", _9="met")
    levels = stress_charts.merged(stressing.load_all(tmp_path / "0")).levels
    assert [(at.level, at.status) for at in levels] == [(0, "met"), (1, "met"), (4, "violated")]
    results = [Result("t", (), "ppo", {}, s, tmp_path / str(s), mean_return=1) for s in range(3)]
    (section,) = stress_charts.sections(rows_of(results), {})
    assert [row[0] for row in section.table.rows] == ["ppo, seed 0", "ppo, seed 1"]


@pytest.mark.slow
def test_the_command_saves_what_a_report_draws_for_several_policies(tmp_path, capsys):
    runs = [
        shutil.copytree(DATA / name, tmp_path / name)
        for name in ("format-2/tail-ppo", "format-1/rac")
    ]
    for folder in runs:
        flags = ["--perturb", "attack", "--levels", "0", "0.3", "--episodes", "200", "--json"]
        assert run(["stress", str(folder), *flags]) == 0
        printed = json.loads(capsys.readouterr().out)
    assert [at["level"] for at in printed["levels"]] == [0, 0.3]
    assert printed["levels"][0]["mean_return"] == tb.evaluate(runs[1], episodes=200).mean_return
    page = tb.report(runs, tmp_path / "page.html", figures=tmp_path).read_text("utf-8")
    assert f">{printed['value_range']:.3g}<" in page.split("under disturbance")[1]
    assert len(list(tmp_path.glob("gamble-*-under-attack.png"))) == 2
