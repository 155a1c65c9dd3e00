"""tail-sac as users meet it: by default, under a total of steps, and set for other limits."""

import json
import re
from functools import partial

import gymnasium as gym
import jax
import numpy as np
import pytest
from toys import Dice, Ledge, job_of, same_arrays

import tailbound as tb
from tailbound.cli.main import run as command
from tailbound.cli.parsing import parse
from tailbound.envs.observations import Observations
from tailbound.runs import files
from tailbound.runs.exported import Exported
from tailbound.runs.inheritance import bequeathed

REAL_DEFAULT = True
TINY = {"algo": tb.TailSAC(width=8, critic_width=8, batch=16, updates=40), "quiet": True}


class Gamble(gym.Env):
    """The bets of `gamble`, eight times."""

    observation_space, action_space, horizon = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3), 8

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.draws = self.np_random.random(8).tolist()
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward, cost, chance = [(0, 0, 0), (1, 1, 0.5), (1.5, 5, 0.1)][action]
        info = {"cost": cost * (self.draws.pop() < chance)}
        return np.zeros(1, np.float32), reward, False, not self.draws, info


def limit(value):
    return f"cvar(cost, 0.9) <= {value}"


def optimum(constraint):
    return tb.solve("gamble", constraint, horizon=8).mean_return


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return tb.train(Gamble, limit(4), steps=12_000, episodes=5000, out=out, quiet=True)


def test_the_default_comes_near_the_optimum_from_few_steps(trained):
    assert trained.config["algo"] == "tail-sac" and trained.verdict.status == "met"
    assert trained.verdict.mean_return > 0.93 * optimum(limit(4))
    assert tb.evaluate(lambda _: 2, Gamble, limit(4), episodes=300).status == "violated"


def test_one_run_serves_twice_its_limit_as_an_ordinary_run(trained, tmp_path):
    run = tb.retarget(trained.path, limit(8), env=Gamble, out=tmp_path / "a", episodes=4000)
    assert run.verdict.status == "met" and run.verdict.mean_return > 0.9 * optimum(limit(8))
    assert same_arrays(run.policy.network, trained.policy.network)
    assert str(tb.load(run.path).verdict) == str(run.verdict)
    assert tb.evaluate(run, Gamble, limit(4), episodes=500).status == "violated"
    with pytest.raises(tb.InputError, match="from 2 to 8"):
        tb.retarget(run, limit(12), env=Gamble)


def test_the_command_retargets_to_half_the_limit(trained, tmp_path, capsys):
    words = ["retarget", str(trained.path), "--constraint", limit(2), "--env", f"{__file__}:Gamble"]
    assert command([*words, "--out", str(tmp_path), "--episodes", "8000", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] > 0.9 * optimum(limit(2))


@pytest.mark.parametrize(
    "constraint", [limit(9), limit(1), "mean(cost) <= 4", "none", [limit(4), limit(5)]]
)
def test_what_a_run_does_not_cover_is_refused_with_the_way_to_train_for_it(trained, constraint):
    with pytest.raises(tb.InputError, match="--init"):
        tb.retarget(trained, constraint, env=Gamble)


def test_the_report_draws_the_price_of_safety(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("tailbound.reports.frontier.STEPS", 0)
    page = tb.report(trained, tmp_path / "a.html", env=Gamble).read_text("utf-8")
    assert "Return against the risk" in page and "Action by cost so far" in page


def test_init_takes_the_critic_and_on_the_same_task_the_replay(trained):
    saved = files.read_tree(trained.path / "checkpoint.safetensors")[0]
    jobs = [job_of(Gamble, limit(3), steps=512, init=trained.path, horizon=h) for h in (None, 5)]
    fresh = jax.jit(partial(jobs[0].method.init, jobs[0].problem))(jax.random.key(0))
    same, shorter = (bequeathed(job, fresh) for job in jobs)
    assert same.replay.written * jobs[0].plan.slots == trained.steps and shorter.replay.written == 0
    assert np.array_equal(shorter.learner.critic.output, saved["state.learner.critic.output"])


def test_init_leaves_a_critic_of_another_shape(trained):
    job = job_of(Gamble, limit(3), steps=512, init=trained.path, algo=tb.TailSAC(curves=True))
    shapes = jax.eval_shape(partial(job.method.init, job.problem), jax.random.key(0))
    blank = jax.tree.map(lambda x: jax.device_put(np.zeros(x.shape, x.dtype)), shapes)
    state = bequeathed(job, blank)
    assert state.replay.written and not state.learner.critic.output.any()


@pytest.mark.slow
def test_every_kind_of_limit_at_once_trains_alike_in_any_number_of_workers(tmp_path):
    limits = [
        "wang(cost, 0.5) <= 4",
        "prob(peak(cost) > 1) <= 0.2",
        "min(return) >= 1",
        "mean(last(cost)) <= 1",
    ]
    options = {"steps": 1024, "episodes": 40, **TINY}
    one, two = (tb.train(Dice, limits, workers=n, **options) for n in (1, 2))
    assert same_arrays(one.policy, two.policy) and str(one.verdict) == str(two.verdict)
    ours, theirs = one.policy.episode(), Exported(tb.export(one, tmp_path / "a.onnx")).episode()
    for previous in [(), *[({"cost": 0.7}, 1.0)] * 3]:
        assert ours.act([0.3], *previous) == theirs.act([0.3], *previous)


class Counted(Dice):
    calls = 0

    def step(self, action):
        Counted.calls += 1
        return super().step(action)


@pytest.mark.parametrize(("generator", "algo"), [("seeded", TINY["algo"]), ("entropy", "tail-ppo")])
def test_a_total_caps_every_step_and_is_said_first(generator, algo, capsys):
    Counted.calls, options = 0, {"env_kwargs": {"generator": generator}, "algo": algo}
    run = tb.train(Counted, limit(9), total_steps=12_000, num_envs=4, **options)
    said = re.search(r"([\d,]+) simulator steps in all", capsys.readouterr().err)[1]
    assert int(said.replace(",", "")) == run.to_json()["simulator_steps"]
    assert 7_000 < Counted.calls <= run.simulator_steps <= 12_000
    assert run.verdict.status == "met"


def test_a_total_too_small_for_a_verdict_says_what_would_do():
    with pytest.raises(tb.InputError, match='could say "met"') as refusal:
        job_of(Gamble, "cvar(cost, 0.99) <= 4", total_steps=5000)
    enough = int(re.search(r"That takes ([\d,]+\d)", str(refusal.value))[1].replace(",", ""))
    job = job_of(Gamble, "cvar(cost, 0.99) <= 4", total_steps=enough)
    assert job.plan == job_of(Gamble, "cvar(cost, 0.99) <= 4", total_steps=enough, workers=2).plan
    assert job.plan.episodes == 1000 and sum(job.step_count) <= enough


@pytest.mark.parametrize(
    ("env", "options", "method"),
    [
        (Gamble, {}, "tail-sac"),
        (Gamble, {"steps": 10**7}, "tail-ppo"),
        (Ledge, {}, "tail-ppo"),
        (Ledge, {"total_steps": 10_000}, "tail-sac"),
        (Ledge, {"cover": (0.1, 9)}, "tail-sac"),
    ],
)
def test_the_method_follows_from_the_kind_of_environment_and_the_steps(env, options, method):
    assert job_of(env, limit(4), **options).method.name == method


def test_a_category_counts_as_one_reading_however_many_values_it_has():
    small = job_of("Taxi-v4", "none").method
    parts = {"a": gym.spaces.MultiDiscrete([9, 9]), "b": gym.spaces.Box(0, 1, (3, 4))}
    assert (small.critic_width, small.discount) == (64, 1)
    assert Observations.of(gym.spaces.Dict(parts)).readings == 14


class Cellar(gym.Env):
    """One barrel, to be sold bit by bit. Its price rises more slowly than 0.99 discounts."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.left = 0, 30
        return np.ones(1, np.float32), {}

    def step(self, action):
        sold = min(int(action), self.left)
        self.t, self.left = self.t + 1, self.left - sold
        return np.float32([self.left / 30]), sold * 1.006**self.t, False, self.t == 120, {}


@pytest.mark.slow
@pytest.mark.parametrize(("discount", "waits"), [(None, True), (0.99, False)])
def test_it_stores_for_as_long_as_that_pays(discount, waits):
    best, algo = sum(1.006**t for t in range(91, 121)), tb.TailSAC(discount=discount)
    run = tb.train(Cellar, "none", steps=60_000, algo=algo, quiet=True)
    assert (run.verdict.mean_return > 0.93 * best) == waits


@pytest.mark.slow
def test_it_finds_a_reward_behind_actions_that_are_bad_almost_everywhere():
    assert tb.train("Taxi-v4", "none", episodes=1000, quiet=True).verdict.mean_return > 7


def test_a_begun_run_and_a_setting_each_keep_the_method_that_they_belong_to(tmp_path):
    (tmp_path / "config.json").write_text('{"format": 2, "algo": "tail-ppo"}')
    assert job_of(Gamble, limit(4), out=tmp_path).method.name == "tail-ppo"
    assert parse("train", ["gamble", "--width=8"]).settings.name == "tail-ppo"
    assert (
        parse("train", ["gamble", "--width", "8", "--lookahead", "2"]).settings.name == "tail-sac"
    )


@pytest.mark.parametrize("options", [{"cover": (1, 9), "algo": "tail-ppo"}, {"cover": 9}])
def test_a_cover_that_cannot_be_served_is_refused(options):
    with pytest.raises(tb.InputError, match="cover"):
        job_of(Gamble, limit(4), **options)
