"""The tasks of benchmarks/field are sound Gymnasium environments, and their rules fit them."""

import inspect

import field
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from tailbound.risk.grammar import parse_all


@pytest.fixture(params=field.TUNING + field.HELD_OUT)
def task(request):
    return field.load(request.param)


def episode(task, env, seed):
    """The steps of one episode under the task's rule, each led by its action."""
    observation, _ = env.reset(seed=seed)
    steps = []
    for _ in range(env.horizon):
        action = task.rule(observation)
        observation, reward, terminated, truncated, info = env.step(action)
        steps.append((action, observation, reward, terminated, truncated, info))
        if terminated or truncated:
            break
    return steps


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_gymnasiums_checker_passes(task):
    check_env(task.env(), skip_render_check=True)


def test_an_episode_follows_from_its_seed_alone(task):
    used = task.env()
    other, again = episode(task, used, 1), episode(task, used, 0)
    assert data_equivalence(again, episode(task, task.env(), 0), exact=True)
    assert not data_equivalence(again, other)


def test_the_rule_stays_in_the_spaces_until_the_horizon(task):
    env = task.env()
    actions, observations, rewards, _, truncated, _ = zip(*episode(task, env, 0), strict=True)
    assert all(action in env.action_space for action in actions)
    assert all(observation in env.observation_space for observation in observations)
    assert np.isfinite(rewards).all()
    assert truncated == (False,) * (env.horizon - 1) + (True,)


def test_the_constraint_names_signals_that_are_reported(task):
    env = task.env()
    info = env.step(task.rule(env.reset(seed=0)[0]))[-1]
    assert {c.total.signal for c in parse_all(task.constraint)} <= {"return", *info}


def test_the_rules_defaults_lie_in_their_search_ranges(task):
    _, *parameters = inspect.signature(task.rule).parameters.values()
    assert [parameter.name for parameter in parameters] == list(task.search)
    for parameter, (low, high) in zip(parameters, task.search.values(), strict=True):
        assert low <= parameter.default <= high


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="battery"):
        field.load("tune_rules")
