"""Gymnax, Brax and MuJoCo Playground. The quick tests use small imitations of their interfaces."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import job_of, random_policy

import tailbound as tb
from tailbound.envs.naming import factory_for
from tailbound.policy.memories import Nothing


class LikeGymnax:
    """It ends after three steps, and resets itself there. Only the last costs: its luck."""

    default_params = SimpleNamespace(max_steps_in_episode=5, scale=1.0)

    def action_space(self, params):
        return SimpleNamespace(n=2)

    def reset(self, key, params):
        return jnp.zeros(1), (0, jax.random.uniform(key))

    def step(self, key, state, action, params):
        time, luck = state[0] + 1, state[1]
        info = {"cost": params.scale * luck * (time == 3)}
        return jnp.zeros(1), (time % 3, luck), 1.0, time == 3, False, info


class State(NamedTuple):
    obs: Any
    reward: Any
    done: Any
    metrics: dict
    info: dict


class LikeBrax:
    """The same task. It would reset itself to its first state, and writes in its own dicts."""

    action_size, episode_length = 1, 5

    def reset(self, key):
        assert key.shape == (2,)
        obs = {"state": jnp.zeros(1), "privileged_state": jnp.zeros(7)}
        return State(obs, 0.0, 0.0, {"cost": 0.0}, {"time": 0, "luck": jax.random.uniform(key)})

    def step(self, state, action):
        state.info["time"] += 1
        done = 1.0 * (state.info["time"] % 3 == 0)
        state.metrics.update(cost=done * state.info["luck"])
        return state._replace(reward=1.0, done=done)


TWICE = SimpleNamespace(max_steps_in_episode=5, scale=2.0)


@pytest.mark.parametrize(
    ("env", "scale"), [(LikeGymnax, 1), ((LikeGymnax(), TWICE), 2), (LikeBrax, 1)]
)
def test_each_episode_starts_afresh_and_keeps_its_last_cost(env, scale):
    info = job_of(env, "mean(cost) <= 9", history=0).env_info
    assert (info.cheap_steps, info.horizon, info.observations.size) == (True, 5, 1)
    policy = random_policy(info.facts, Nothing())
    totals = tb.evaluate(policy, env, "mean(cost) <= 9", episodes=2048, quiet=True).totals
    assert set(totals["return"]) == {3} and len(set(totals["cost"])) > 2040
    assert totals["cost"].mean() == pytest.approx(scale / 2, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["gymnax:Pendulum-v1", "brax:inverted_pendulum", "mujoco_playground:CartpoleBalance"]
)
def test_the_real_libraries_play_alike_compiled_and_a_step_at_a_time(name):
    pytest.importorskip(name.partition(":")[0])
    policy = random_policy(factory_for(name).compiled, Nothing()).cooled(0)
    plain = SimpleNamespace(episode=policy.episode)
    ours, theirs = (
        tb.evaluate(p, name, episodes=100, horizon=30, quiet=True) for p in (policy, plain)
    )
    error = np.std(ours.totals["return"]) / 10
    assert ours.mean_return == pytest.approx(theirs.mean_return, abs=5 * error)
