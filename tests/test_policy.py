import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gamble import Gamble
from scipy import special, stats
from toys import Scripted, random_policy

from tailbound import InputError
from tailbound.envs.actions import Actions
from tailbound.policy.distributions import Categorical, Gaussian
from tailbound.policy.memories import Budget, Nothing
from tailbound.policy.normaliser import Normaliser
from tailbound.risk.grammar import parse_all


def test_the_normaliser_matches_numpy_in_any_units_and_ignores_constants():
    data = np.random.default_rng(0).normal(3, 1, (6, 50, 20, 4)) * [1, 1e-6, 1e6, 0] + [
        0,
        0,
        0,
        9.81,
    ]
    normaliser = Normaliser.init(4)
    for batch in data:
        normaliser = normaliser.updated(jnp.array(batch))
    rows = data.reshape(-1, 4)
    np.testing.assert_allclose(normaliser(rows)[:, :3], stats.zscore(rows[:, :3]), atol=1e-4)
    assert normaliser(np.array([0, 0, 0, 50.0]))[3] == 0


def test_normal_noise_draws_each_category_at_its_probability():
    distribution = Categorical(Actions.of(gym.spaces.MultiDiscrete([3, 2], start=[-1, 5])))
    logits = jnp.array([0.0, 1, -2, 0.5, 0, 99])  # the last is padding
    noise = jax.random.normal(jax.random.key(0), (100_000, 6))
    samples = distribution.sample(jnp.broadcast_to(logits, noise.shape), noise, 1.0)
    truth = np.concatenate([special.softmax(logits[:3]), special.softmax(logits[3:5]), [0]])
    np.testing.assert_allclose(samples.mean(axis=0), truth, atol=0.005)
    greedy = distribution.sample(logits, 9 * noise[0], 0.0)
    assert distribution.action(greedy).tolist() == [0, 5]
    assert np.exp(distribution.log_probability(logits, greedy, 1.0)) == pytest.approx(
        truth[1] * truth[3]
    )


def test_the_gaussian_density_matches_scipy():
    distribution = Gaussian(Actions.of(gym.spaces.Box(-1, 1, (2,))))
    found = distribution.log_probability(jnp.array([0.1, 0.2]), jnp.array([0.5, -1]), 0.4)
    assert found == pytest.approx(stats.norm.logpdf([0.5, -1], [0.1, 0.2], 0.4).sum())


def test_act_refuses_to_guess_a_signal():
    policy = random_policy(Gamble(), Budget(parse_all("max(cost) <= 8"), 20))
    episode = policy.episode(seed=0)
    episode.act(0)
    for info, told in [(None, r"act\(obs, info\)"), ({"fuel": 1}, "no 'cost'"), (np.nan, "finite")]:
        with pytest.raises(InputError, match=told):
            episode.act(1, info)
    episode = random_policy(Gamble(), Budget(parse_all("min(return) >= 8"), 20)).episode()
    episode.act(0)
    with pytest.raises(InputError, match="reward"):
        episode.act(1, {})


def test_a_bare_number_is_the_cost_and_the_cost_matters():
    env = Scripted([], gym.spaces.Box(-9, 9, (1,)))
    policy = random_policy(env, Budget(parse_all("max(cost) <= 8"), 20))

    def second_action(info):
        episode = policy.episode(seed=3)
        episode.act(np.zeros(2))
        return episode.act(np.zeros(2), info)

    assert second_action(0.7) == second_action({"cost": 0.7}) != second_action(0)


def test_action_repeat_holds_each_action():
    episode = (
        random_policy(Scripted([], gym.spaces.Box(-9, 9, (1,))), Nothing(), repeat=3)
        .cooled(0.1)
        .episode(seed=0)
    )
    actions = [episode.act(np.zeros(2))[0] for _ in range(9)]
    assert (np.diff(actions) != 0).tolist() == [False, False, True] * 2 + [False, False]
