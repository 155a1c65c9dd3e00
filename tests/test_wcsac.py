import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats
from toys import Ledge

import tailbound as tb
from tailbound.envs.actions import Actions
from tailbound.learn.off_policy.action_values import COST_CRITICS, CriticInput
from tailbound.learn.off_policy.replay_buffer import ReplayBuffer
from tailbound.policy.distributions import Squashed
from tailbound.risk.grammar import parse_all

STAGES, DISCOUNT = 3, 0.9


def fitted_cvar(name, draw, steps=3000):
    """Three stages. Action 0 costs nothing at first; all else costs a draw, later by action 1."""
    adam = optax.adam(optax.linear_schedule(0.005, 0, steps))

    def choice(stage, action):
        return CriticInput.of(jax.nn.one_hot(stage, STAGES), jax.nn.one_hot(action, 2), True)

    def step(carry, key):
        critic, state = carry
        keys, stage, action = jax.random.split(key), np.arange(192) % STAGES, np.arange(192) % 2
        cost = draw(keys[0], (192,)) * ((stage > 0) | (action == 1))
        following = choice((stage + 1) % STAGES, np.ones(192, int))  # wraps, as slots restart
        arguments = choice(stage, action), cost, DISCOUNT * (stage < STAGES - 1), following, keys[1]
        target = jax.lax.stop_gradient(critic)
        updates, state = adam.update(jax.grad(lambda c: c.loss(target, *arguments))(critic), state)
        return (optax.apply_updates(critic, updates), state), None

    @jax.jit
    def fit(key):
        critic = COST_CRITICS[name].init(STAGES, 32, 2, key)
        critic = jax.lax.scan(step, (critic, adam.init(critic)), jax.random.split(key, steps))[0][0]
        first, keys = choice(np.zeros(2, int), np.arange(2)), jax.random.split(key, 64)
        tails = [jax.vmap(lambda k, s=s: critic.cvar(first, s, k))(keys) for s in (1, 0.5, 0.1)]
        return jnp.array(tails).mean(axis=1)

    return fit(jax.random.key(0))


def true_cvar(draw):
    costs = np.array(draw(jax.random.key(1), (100_000, STAGES))) * DISCOUNT ** np.arange(STAGES)
    totals = np.sort([costs[:, 1:].sum(axis=1), costs.sum(axis=1)])
    return np.array([totals[:, -int(share * 100_000) :].mean(axis=1) for share in (1, 0.5, 0.1)])


def normal(key, shape):
    return 1 + jax.random.normal(key, shape)


def skewed(key, shape):
    return jax.random.exponential(key, shape) ** 1.5


def test_the_gaussian_critic_recovers_a_normal_cost_but_not_a_skewed_one():
    np.testing.assert_allclose(fitted_cvar("gaussian", normal), true_cvar(normal), rtol=0.03)
    assert (fitted_cvar("gaussian", skewed)[2] < 0.92 * true_cvar(skewed)[2]).all()


@pytest.mark.slow
def test_the_quantile_critic_recovers_a_skewed_cost():
    np.testing.assert_allclose(fitted_cvar("iqn", skewed, 15_000), true_cvar(skewed), rtol=0.08)


def test_the_squashed_density_follows_the_change_of_variables():
    distribution = Squashed(Actions.of(gym.spaces.Box(-1, 1, (1,))))
    outputs, noise = jnp.tile(jnp.array([0.3, -0.5]), (5, 1)), jnp.linspace(-2, 2, 5)[:, None]
    sample, log_density = distribution.draw(outputs, noise)
    slope = jax.grad(lambda z: distribution.draw(outputs, z)[0].sum())(noise)
    assert log_density == pytest.approx((stats.norm.logpdf(noise) - np.log(slope))[:, 0], abs=1e-4)
    np.testing.assert_allclose(
        distribution.log_probability(outputs, sample, 1), log_density, atol=1e-4
    )


def test_the_replay_keeps_the_latest_wanted_rows():
    replay, wanted = ReplayBuffer.init(jnp.zeros(()), 5), []
    for first, count in [(0, 4), (10, 6), (20, 20), (50, 2)]:
        rows = first + np.arange(1.0, count + 1).reshape(2, -1)
        replay, wanted = replay.extended(rows, rows % 3 > 0), [*wanted, *rows[rows % 3 > 0]]
        assert set(replay.at(replay.places((200,), jax.random.key(0))).tolist()) == set(wanted[-5:])


def test_any_measure_becomes_the_nearest_cvar():
    written = ["prob(cost > 3) <= 5%", "max(cost) <= 2", "wang(cost, 1) <= 4", "min(return) >= 1"]
    assert list(map(str, tb.WCSAC().trains_for(parse_all(written)))) == [
        "cvar(cost, 0.95) <= 3",
        "cvar(cost, 0.99) <= 2",
        "mean(cost) <= 4",
        "cvar(return, 0.99) >= 1",
    ]


@pytest.mark.slow
def test_with_discrete_actions_it_holds_back_only_under_a_tight_limit():
    tight, slack = (
        tb.train(
            "tws",
            f"cvar(cost, 0.9) <= {limit}",
            algo=tb.WCSAC(width=16),
            steps=16_000,
            episodes=200,
        ).verdict
        for limit in (32, 90)
    )
    assert slack.mean_return == 50 and tight.mean_return <= 35


@pytest.mark.slow
@pytest.mark.parametrize("critic", COST_CRITICS)
def test_with_continuous_actions_it_stops_near_the_ledge(critic):
    verdict = tb.train(Ledge, "cvar(cost, 0.9) <= 0.5", algo=tb.WCSAC(critic), steps=40_000).verdict
    assert verdict.mean_return > 0.7 and verdict.totals["cost"].mean() <= 1  # unchecked, it is 5


class Effort(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("Pendulum-v1"))

    def step(self, action):
        return *self.env.step(action)[:4], {"cost": abs(action[0])}


@pytest.mark.slow
@pytest.mark.parametrize("critic", COST_CRITICS)
def test_under_a_slack_limit_it_solves_the_pendulum(critic):
    options = {"algo": tb.WCSAC(critic), "steps": 50_000, "episodes": 200}
    verdict = tb.train(Effort, "cvar(cost, 0.9) <= 1000", **options).verdict
    assert verdict.status == "met" and verdict.mean_return > -170  # random play gets -1,200
