"""Vector environments: no lost last cost, phantom step, bias to short episodes or frozen start."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from test_masks import Berths
from toys import job_of, random_policy

import tailbound as tb
from tailbound.policy.memories import Nothing
from tailbound.risk.order import rounds_are_related
from tailbound.rollout.collector import Collector
from tailbound.runs.loop import backends

LIMIT = "cvar(cost, 0.9) <= 9"


class Walks(gym.Env):
    """An episode lasts 1 or 9 steps, at even odds. Each pays 1, and only the last costs: 0.7."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = getattr(self, "seen", np.zeros(2, np.float32))  # it is written over
        self.seen[:] = self.np_random.choice([1, 9]), self.np_random.random()
        return self.seen, {}

    def step(self, action):
        Walks.steps += 1
        self.seen[0] -= 1
        over = bool(self.seen[0] == 0)
        return self.seen, 1.0, over, False, {"cost": 0.7 if over else 0}


def walks(mode=AutoresetMode.NEXT_STEP, size=6):
    return SyncVectorEnv([lambda: gym.wrappers.TimeLimit(Walks(), 9)] * size, autoreset_mode=mode)


class Arrays(gym.vector.VectorEnv):
    """Written in NumPy, with no way to reset one slot. It resets itself to its first states."""

    single_observation_space, single_action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    num_envs = 8

    def __init__(self, fault=""):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=0 if self.fault == "constant" else seed)
        self.t, self.luck = 0, self.np_random.random(8)
        self.luck += 3 * self.np_random.random() * (self.fault == "shared")
        self.luck += 0.3 * np.arange(8) * (self.fault == "unlike")
        return np.float32(self.luck[:, None]), {}

    def step(self, actions):
        self.t += 1
        over = np.full(8, self.t % 2 == 0)
        return (
            np.float32(self.luck[:, None]),
            1.0 * actions,
            over,
            ~over & over,
            {"cost": self.luck},
        )


POLICY = random_policy(Walks, Nothing())


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_verdict_counts_each_step_once_and_favours_no_length(mode):
    verdict = tb.evaluate(POLICY, walks(mode, 64), LIMIT, episodes=400, quiet=True)
    assert verdict.status == "met" and set(verdict.totals["cost"]) == {0.7}
    assert set(verdict.totals["return"]) == {1, 9}
    assert verdict.mean_return == pytest.approx(5, abs=0.6)


def collected(env, repeat=1, **given):
    job = job_of(env, LIMIT, repeat=repeat, history=0, **given)
    policy = random_policy(
        env.unwrapped.envs[0] if hasattr(env, "envs") else SINGLE, Nothing(), repeat
    )
    with backends(job, job.step_count, print) as (backend, _):
        return Collector(job.env_info, policy, backend._vec_env, job.seeds.resets()).collect(
            policy, 200
        )[0]


SINGLE = type(
    "Single",
    (),
    {
        "observation_space": Arrays.single_observation_space,
        "action_space": Arrays.single_action_space,
    },
)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("repeat", [1, 2])
def test_training_sees_only_true_episodes_and_seldom_waits(mode, repeat):
    segment = collected(walks(mode), repeat)
    totals = segment.after[segment.whole]
    assert {(paid, round(cost, 6)) for paid, cost in totals.tolist()} == {(1, 0.7), (9, 0.7)}
    waiting = segment.ended & ~segment.whole
    assert not segment.rewards[waiting].any()
    assert (np.diff(segment.before.steps, axis=0)[waiting] <= 0).all()
    assert waiting.mean() < (
        0.4 if repeat > 1 else 0.2 if mode is AutoresetMode.NEXT_STEP else 0.02
    )


def test_a_horizon_cuts_the_episodes_of_a_batch():
    segment = collected(walks(), horizon=4)
    assert set(segment.after[segment.whole][:, 0]) == {1, 4}


def test_first_states_that_a_batch_would_repeat_are_drawn_anew():
    segment = collected(Arrays())
    assert len(np.unique(segment.after[segment.whole][:, 1])) == 800


@pytest.mark.parametrize(
    ("fault", "told"), [("", None), ("unlike", None), ("constant", "alike"), ("shared", "related")]
)
def test_slots_that_are_not_independent_are_never_met(fault, told):
    policy = random_policy(SINGLE, Nothing())
    (check,) = tb.evaluate(policy, Arrays(fault), LIMIT, episodes=400, quiet=True).checks
    assert told in check.reason if told else check.status == "met"


def test_rare_events_in_unlike_slots_are_not_taken_for_a_relation():
    rng = np.random.default_rng(0)
    for rounds, slots in [(125, 8), (4, 512)] * 10:
        table = 1.0 * (rng.random((rounds, slots)) < np.linspace(0, 0.1, slots))
        assert not rounds_are_related(table)
    table = rng.normal(size=(4, 512))
    assert rounds_are_related(table + 0.3 * rng.normal(size=(4, 1)))
    assert rounds_are_related(rng.normal(size=(125, 8)).cumsum(axis=0))


def test_a_wrapper_that_learns_is_never_met():
    env = gym.wrappers.vector.NormalizeObservation(walks())
    assert tb.evaluate(POLICY, env, LIMIT, episodes=100, quiet=True).status == "undecided"


def test_a_rule_is_judged_on_every_slot_in_turn():
    verdict = tb.evaluate(lambda _: 1, Arrays("unlike"), LIMIT, episodes=200, quiet=True)
    assert verdict.totals["cost"].mean() == pytest.approx(2 * (0.5 + 0.3 * 3.5), abs=0.3)


def test_a_run_keeps_to_its_total_and_leaves_the_users_batch_open():
    env, Walks.steps = walks(), 0
    run = tb.train(env, LIMIT, total_steps=20_000, horizon=9, quiet=True)
    assert run.verdict.status == "met" and Walks.steps <= 20_000 and not env.closed
    with pytest.raises(tb.InputError, match="batch of 6"):
        job_of(env, num_envs=4)


@pytest.mark.parametrize("told", ["info", "method"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_slot_takes_a_masked_action_even_while_it_waits(told, mode):
    class Brief(Berths):
        def step(self, berth):
            seen, reward, _, over, info = super().step(berth)
            return seen, reward, berth == 1, over, info

    env = SyncVectorEnv([partial(Brief, told)] * 4, autoreset_mode=mode)
    assert tb.check(env, episodes=30).masked


@pytest.mark.slow
@pytest.mark.parametrize("how", ["async", "vector_entry_point", "envpool"])
def test_cartpole_is_learnt_in_a_batch(how):
    if how == "envpool":
        pytest.importorskip("envpool")
    env = (
        partial(gym.make_vec, "CartPole-v1", 8, how) if how != "envpool" else "envpool:CartPole-v1"
    )
    run = tb.train(env, "cvar(return, 0.9) >= 200", steps=150_000, episodes=200, quiet=True)
    assert run.verdict.status == "met"
    assert tb.evaluate(run, "CartPole-v1", episodes=200, quiet=True).status == "met"
