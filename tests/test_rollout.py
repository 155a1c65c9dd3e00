from itertools import islice

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gamble import Gamble
from toys import random_policy

import tailbound as tb
from tailbound.envs.host.vec_env import SyncVecEnv
from tailbound.envs.info import inspect_env
from tailbound.envs.naming import factory_for
from tailbound.learn.advantages import gae
from tailbound.policy.backward import CosineCritic
from tailbound.policy.memories import Budget, QuantileLevel
from tailbound.risk.grammar import parse
from tailbound.risk.totals import RETURN, Total
from tailbound.rollout import compiled, compiled_backend
from tailbound.rollout.backend import open_backend
from tailbound.rollout.collector import Collector
from tailbound.rollout.seeds import Purpose, Seeds, noise_seed

COST = Total("cost")
LIMIT = parse("cvar(cost, 0.9) <= 8")
SEEDS = Seeds(0, Purpose.VERDICT)


def inspected(env, **options):
    return inspect_env(factory_for(env), (RETURN, COST), **options)


def played(env_info, policy, episodes, **options):
    with open_backend(env_info, **options) as backend:
        return backend.play(policy, episodes, SEEDS)


def one_by_one(env_info, policy, episodes):
    return played(env_info, policy, episodes, batched=False)


class Drift:
    """Has no randomness, so every way of playing it must give the same totals."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    horizon = 14

    def reset(self, key):
        return jnp.array([0.3])

    def observe(self, state):
        return state

    def step(self, state, action, key):
        state = jnp.sin(2 * state + action)
        return tb.Step(state, state[0], False, {"cost": jnp.abs(action[0])})


@pytest.mark.parametrize("repeat", [1, 3])
@pytest.mark.parametrize(
    "memory",
    [
        Budget((LIMIT,), 14),
        QuantileLevel(LIMIT, CosineCritic.init(2, (8, 8), jax.random.key(0)), 1.0),
    ],
)
def test_compiled_rollouts_act_as_the_policys_step_does(memory, repeat):
    env_info, policy = inspected(Drift()), random_policy(Drift(), memory, repeat).cooled(0)
    together = played(env_info, policy, 3)
    np.testing.assert_allclose(together.totals, one_by_one(env_info, policy, 3).totals, atol=1e-3)


@pytest.mark.parametrize(("slots", "repeat"), [(1, 1), (7, 1), (7, 3)])
def test_host_rollouts_act_as_the_policys_step_does_with_any_number_of_slots(slots, repeat):
    env_info, policy = inspected(Gamble), random_policy(Gamble(), Budget((LIMIT,), 20), repeat)
    together = played(env_info, policy, 20, slots=slots)
    np.testing.assert_array_equal(together.totals, one_by_one(env_info, policy, 20).totals)
    assert len(np.unique(together.totals, axis=0)) > 10


def test_compiled_episodes_do_not_depend_on_the_number_of_slots(monkeypatch):
    env_info = inspected("gamble")
    policy = random_policy(env_info.factory.compiled, Budget((LIMIT,), 20))
    many = played(env_info, policy, 50)
    monkeypatch.setattr(compiled_backend, "JUDGING_SLOTS", 8)
    few = played(env_info, policy, 50)
    np.testing.assert_array_equal(few.totals, many.totals)


class RandomStart(Drift):
    horizon = 3

    def reset(self, key):
        return jax.random.uniform(key, (1,))

    def step(self, state, action, key):
        return tb.Step(state, 1.0, False, {"cost": state[0]})


@pytest.mark.parametrize("kind", ["compiled", "host"])
def test_segments_hold_whole_episodes_that_all_start_differently(kind):
    env, env_info = RandomStart(), inspected(RandomStart())
    policy, key = random_policy(env, Budget((LIMIT,), 3)), jax.random.key(0)
    if kind == "compiled":
        _, segment, _ = compiled.collect(
            env, env_info, policy, compiled.start(env, env_info, policy, 6, key), 20, key
        )
    else:
        vec_env = SyncVecEnv(env_info.host_config, 6)
        segment, _ = Collector(env_info, policy, vec_env, SEEDS.resets()).collect(policy, 20)
    returns, costs = np.asarray(segment.after)[np.asarray(segment.whole)].T
    assert set(returns) == {3}
    assert len(set(costs)) == len(costs) >= 30
    assert segment.ended.any(axis=1).all()  # the slots are out of phase
    assert not np.asarray(segment.before.totals[1:])[np.asarray(segment.ended)].any()
    np.testing.assert_allclose(segment.inputs[..., -1], segment.before.totals[..., 1], rtol=1e-5)


def test_neighbouring_slots_in_phase_reset_together():
    env_info, policy = inspected(RandomStart()), random_policy(RandomStart(), Budget((), 3))
    collector = Collector(env_info, policy, SyncVecEnv(env_info.host_config, 6), SEEDS.resets(), 2)
    ended = collector.collect(policy, 6)[0].ended
    assert np.array_equal(ended[:, ::2], ended[:, 1::2]) and not ended.all(axis=1).any()


class Untidy(gym.Env):
    """Counts 1, 2, 3 in one array and one dict, which it hands out, and spoils its action."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, ending):
        self.count, self.ending = np.zeros(1, np.float32), ending
        self.info = {"cost": self.count}

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0
        return self.count, self.info

    def step(self, action):
        self.count += 1
        action[0] = np.nan
        flags = (self.count[0] == 3 and self.ending == how for how in ("terminated", "truncated"))
        return self.count, float(self.count[0]), *flags, self.info


@pytest.mark.parametrize("ending", ["terminated", "truncated", "horizon"])
def test_a_segment_holds_copies_and_its_value_targets_stop_at_every_end(ending):
    env_info = inspected(lambda: Untidy(ending), horizon=3 if ending == "horizon" else None)
    policy = random_policy(Untidy(ending), Budget((LIMIT,), 3))
    collector = Collector(env_info, policy, SyncVecEnv(env_info.host_config, 1), SEEDS.resets())
    collector.collect(policy, 2)  # the first episode, which is cut short
    segment, _ = collector.collect(policy, 4)
    assert segment.inputs[:, 0, 0].tolist() == [0, 1, 2, 0, 1]
    assert segment.after[:, 0, 1].tolist() == [1, 3, 6, 1]
    assert np.isfinite(segment.samples).all()
    targets = 8 + gae(segment.rewards, np.full((5, 1), 8.0), segment.ended, 0.5, 1.0)
    assert targets[:, 0].tolist() == [1 + 2 / 2 + 3 / 4, 2 + 3 / 2, 3, 1 + 8 / 2]


def test_no_two_purposes_share_a_seed():
    seeds = [
        s
        for seed in (0, 1)
        for purpose in Purpose
        for s in islice(Seeds(seed, purpose).resets(), 2000)
    ]
    assert len({*seeds, *map(noise_seed, seeds)}) == 2 * len(seeds)
    assert max(seeds) < 2**31
