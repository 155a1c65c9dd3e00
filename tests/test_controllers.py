"""The controller that a user has today: as a baseline, as a start, and an episode played again."""

import csv
import json
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from toys import Dice, Ledge, job_of, random_policy, stop_after

import tailbound as tb
from tailbound.cli.main import run as command
from tailbound.envs.actions import Actions
from tailbound.judge.choose import Choice, or_first
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import Nothing
from tailbound.risk.constraint import totals_of
from tailbound.risk.grammar import parse
from tailbound.rollout.segment import Episodes
from tailbound.runs.advice import advice

LIMIT = "cvar(cost, 0.9) <= 5"


class Tank(gym.Env):
    """The best flow is 50 litres for each unit of demand, which is on show."""

    observation_space = gym.spaces.Dict(
        demand=gym.spaces.Box(0, 1, (1,)), day=gym.spaces.Discrete(5)
    )
    action_space = gym.spaces.Box(0, 60, (1,))
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.seen(), {}

    def seen(self):
        self.demand = self.np_random.random(1, np.float32)
        return {"demand": self.demand, "day": self.day}

    def step(self, action):
        Tank.steps, self.day, gap = (
            Tank.steps + 1,
            self.day + 1,
            float(action[0] - 50 * self.demand[0]),
        )
        info = {"cost": max(gap, 0), "pump": {"flow": action}, "reward": 7, "text": "ok"}
        return (
            self.seen(),
            -abs(gap),
            False,
            self.day == 4,
            info | {"alarm": 1} if self.day == 2 else info,
        )


def rule(observation):
    return 49 * observation["demand"]


def idle(observation):
    return np.zeros(1)


class Model:
    """It has the `predict` of Stable-Baselines3."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic and (state is None) == bool(episode_start[0])
        return rule(observation), "hidden"


class Remembering:
    def episode(self, seed):
        return SimpleNamespace(act=lambda observation, *_: rule(observation))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It has too few steps to learn."""
    Tank.steps, out = 0, tmp_path_factory.mktemp("run")
    run = tb.train(Tank, LIMIT, baseline=rule, total_steps=9000, repeat=2, out=out, quiet=True)
    assert Tank.steps <= run.simulator_steps <= 9000
    return run


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_baseline_plays_the_verdicts_seeds_and_is_said_to_be_better(run):
    ours, theirs, env = (
        rows_of(run.path / "episodes.csv"),
        rows_of(run.path / "baseline.csv"),
        Tank(),
    )
    assert [row["seed"] for row in ours] == [row["seed"] for row in theirs]
    observation, total = env.reset(seed=int(theirs[3]["seed"]))[0], 0
    for _ in range(4):
        observation, reward, *_ = env.step(rule(observation))
        total += reward
    assert total == pytest.approx(float(theirs[3]["return"]))
    against = run.verdict.baseline
    assert (against.better, against.verdict.status) == ("baseline", "met")
    assert against.difference.estimate == pytest.approx(
        run.verdict.mean_return - against.verdict.mean_return
    )
    assert "THE BASELINE KEEPS THE LIMIT AND IS BETTER" in str(run.verdict)


def test_the_comparison_is_saved_under_the_seal(run, tmp_path):
    assert tb.load(run.path).to_json() == json.loads(json.dumps(run.to_json()))
    for file in run.path.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "baseline.csv").write_bytes((tmp_path / "episodes.csv").read_bytes())
    with pytest.raises(tb.InputError, match="not as it was written"):
        tb.load(tmp_path)


@pytest.mark.parametrize(
    "given", [Model(), Model, Remembering(), partial(rule), f"{__file__}:Model"]
)
def test_every_kind_of_controller_is_the_same_policy(given):
    verdict = tb.evaluate(given, Tank, LIMIT, baseline=rule, episodes=100, quiet=True)
    assert verdict.baseline.difference.upper == verdict.baseline.difference.lower == 0
    assert verdict.baseline.better is None


def test_a_baseline_that_breaks_the_limit_is_never_better():
    verdict = tb.evaluate(
        idle, Tank, LIMIT, baseline=lambda x: rule(x) + 4, episodes=100, quiet=True
    )
    assert verdict.baseline.difference.upper < 0 and verdict.baseline.better == "policy"
    assert "as the baseline breaks the limit" in str(verdict)


@pytest.mark.parametrize("argument", ["baseline", "init"])
@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (3, tb.InputError, "is not a policy"),
        (__file__, tb.InputError, "Say which function"),
        (f"{__file__}:rules", tb.InputError, "defines no 'rules'"),
        ("none.onnx", tb.InputError, "There is no file"),
        (lambda observation: observation["level"], KeyError, "level"),
    ],
)
def test_a_controller_that_cannot_play_is_found_before_anything_is_written(
    argument, given, error, message, tmp_path
):
    with pytest.raises(error, match=message):
        tb.train(Tank, LIMIT, out=tmp_path / "run", **{argument: given})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("repeat", [1, 4])
def test_on_a_compiled_task_both_meet_the_same_episodes(repeat):
    from tailbound.envs.tasks.hedge import Hedge

    policy = random_policy(Hedge(), Nothing(), repeat).cooled(0)
    against = tb.evaluate(
        policy, Hedge, baseline=SimpleNamespace(episode=policy.episode), episodes=20
    ).baseline
    assert against.verdict.totals["return"].std() > 0.5
    assert (against.difference.lower, against.difference.upper) == pytest.approx((0, 0), abs=1e-3)


def test_a_replay_has_the_verdicts_totals_and_the_spaces_own_units(run):
    table, totals = tb.replay(run, env=Tank), run.verdict.totals
    assert table.faithful and table["cost"].sum() == pytest.approx(totals["cost"].max())
    assert table["reward"].sum() == pytest.approx(totals["return"][table.episode])
    assert table["action"] == pytest.approx(table["pump.flow[0]"]) and table["action"].max() > 1
    assert table["observation.day"].tolist() == [0, 0, 2, 2]  # each action is held for two steps
    assert np.isnan(table["alarm"]).tolist() == [True, False, True, True]
    assert (table["info.reward"] == 7).all() and "text" not in table
    first = Tank().reset(seed=table.seed)[0]["demand"]
    assert table["observation.demand"][0] == first[0]


def test_the_command_replays_any_episode_and_refuses_one_that_there_was_not(run, capsys):
    words = ["replay", str(run.path), "--env", f"{__file__}:Tank", "--episode"]
    assert command([*words, "7", "--csv"]) == 0
    rewards = [float(row["reward"]) for row in csv.DictReader(capsys.readouterr().out.splitlines())]
    assert sum(rewards) == pytest.approx(run.verdict.totals["return"][7])
    assert command([*words, " Typical", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"]["alarm"] == [None, 1, None, None]
    assert command([*words, str(run.verdict.episodes)]) == command(words[:2]) == 2
    assert "from 0 to" in capsys.readouterr().err


def test_a_replay_that_goes_otherwise_says_so(run):
    other = gym.wrappers.TransformReward(Tank(), lambda reward: reward + 1)
    assert "went otherwise in the verdict" in str(tb.replay(run, env=other))


def test_a_report_shows_the_baseline_and_every_step(run, tmp_path):
    page = tb.report([run, idle], tmp_path / "a.html", env=Tank).read_text("utf-8")
    for text in ("The baseline is idle", "Seed by seed", "step by step", "pump.flow[0]", "alarm"):
        assert text in page
    alone = tb.report(rule, tmp_path / "b.html", env=Tank, constraint=LIMIT).read_text("utf-8")
    assert "Distribution of cost" in alone


def test_started_from_a_rule_it_keeps_that_skill_and_continues(run, tmp_path):
    """With the same steps and no rule, `run` is far worse. It is stopped once on the way."""
    train = partial(tb.train, Tank, LIMIT, init=rule, baseline=rule, total_steps=9000, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train(callback=stop_after(400), quiet=True)
    assert train(resume=True, quiet=True).verdict.mean_return > -3 > -20 > run.verdict.mean_return


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["tail-sac", "tail-ppo", "rac", "wcsac"])
@pytest.mark.parametrize(
    ("env", "action", "worth"), [(Dice, 1, 4), (Ledge, np.float32([0.15]), 0.9)]
)
def test_each_kind_of_method_and_action_starts_from_a_rule(algo, env, action, worth):
    options = {"algo": algo, "steps": 2000, "episodes": 100, "quiet": True}
    run = tb.train(env, "cvar(cost, 0.9) <= 9", init=lambda _: action, **options)
    assert run.verdict.mean_return > 0.95 * worth


def test_an_action_and_its_sample_are_each_others_inverse():
    parts = [gym.spaces.MultiDiscrete([2, 4], start=[1, -2]), gym.spaces.Box(3, 9, (2,), int)]
    actions = Actions.of(gym.spaces.Tuple([*parts, gym.spaces.Box(-1, 5, (1,))]))
    for seed in range(5):
        action = actions.random(np.random.default_rng(seed))
        again = distribution_for(actions).action(actions.as_sample(action))
        assert np.asarray(again) == pytest.approx(actions.flat(action), abs=1e-5)


@pytest.mark.parametrize(
    ("learnt", "first", "kept"),
    [
        ((2, 4), (1, 1), False),
        ((1, 1), (2, 4), True),
        ((2, 6), (1, 4), True),
        ((1, 4), (2, 6), False),
    ],
)
def test_the_imitation_is_shipped_unless_it_is_bettered_within_the_limit(learnt, first, kept):
    plays = [
        Episodes(np.tile(np.array(x, float), (50, 1)), np.zeros(2), np.ones(2))
        for x in (learnt, first)
    ]
    goals = [parse(LIMIT)]
    choice = or_first(
        Choice("learnt", plays[0], {}, True), "first", plays[1], goals, totals_of(goals)
    )
    assert (choice.policy == "first") == choice.untrained == kept


@pytest.mark.parametrize(
    ("risks", "words"),
    [
        (np.linspace(20, 7, 40), "still improving in the last third of training, from 11.5 to 7.5"),
        (np.r_[np.full(20, 4.0), np.full(20, 7)], "did reach 4 in training"),
        (np.r_[np.linspace(20, 7, 10), np.full(30, 7)], '--objective "minimise cvar(cost, 0.9)"'),
    ],
)
def test_advice_on_a_breach_follows_the_runs_own_curve(risks, words):
    verdict = tb.evaluate(lambda x: rule(x) + 4, Tank, LIMIT, episodes=100, quiet=True)
    rows = [{"cvar(cost, 0.9)": risk} for risk in risks]
    (said,) = advice(job_of(Tank, LIMIT), rows, Choice(None, None, {}, False), verdict)
    assert words in said


def test_advice_on_a_poor_return_and_none_on_a_good_one():
    job, choice = job_of(Tank, "none"), Choice(None, None, {}, True)
    verdict = tb.evaluate(rule, Tank, episodes=100, quiet=True)

    def said(returns):
        return " ".join(advice(job, [{"return": value} for value in returns], choice, verdict))

    assert "more steps would gain" in said(np.linspace(-50, -3, 40))
    assert "no better than the -2 of early training" in said(np.full(40, -2))
    assert said(np.r_[np.linspace(-50, -3, 10), np.full(30, -3)]) == ""
