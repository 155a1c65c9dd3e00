"""What a limit means to training, on a user's own environment with the defaults."""

from dataclasses import dataclass

import gymnasium as gym
import jax
import jax.numpy as jnp
import pytest
from toys import QUICK, Endless

import tailbound as tb


@dataclass(frozen=True)
class Engine:
    """Ten steps of two switches, each worth 1. One burns fuel, and the other may add heat.

    The observation is the heat so far.
    """

    unit: float = 1.0
    observation_space = gym.spaces.Box(0, jnp.inf, (1,))
    action_space = gym.spaces.MultiBinary(2)
    horizon = 10

    def reset(self, key):
        return jnp.zeros(1)

    def observe(self, heat):
        return heat / self.unit

    def step(self, heat, action, key):
        heat += action[1] * jax.random.bernoulli(key)
        info = {"fuel": self.unit * action[0], "heat": heat[0]}
        return tb.Step(heat, action.sum() / self.unit, False, info)


def verdict(limits, unit=1.0, **options):
    return tb.train(Engine(unit), limits, quiet=True, **options).verdict


# Stopping at the third rise in heat, the second switch is on for Σ P(Binomial(t, ½) < 3) steps.
BEST_HEAT = 5.8613
BOTH = ["mean(sum(fuel)) <= 4", "cvar(peak(heat), 0.9) <= 3"]


@pytest.mark.parametrize("num_envs", [8, 512])
@pytest.mark.slow
def test_two_signals_are_each_held_with_few_or_many_environments(num_envs):
    found = verdict(BOTH, num_envs=num_envs)
    assert [check.status for check in found.checks] == ["met", "met"]
    assert found.mean_return >= 0.9 * (4 + BEST_HEAT)


@pytest.mark.slow
def test_a_tighter_limit_in_other_units_gives_less_risk_and_a_slack_one_costs_nothing():
    found = verdict(["mean(sum(fuel)) <= 2000", "cvar(peak(heat), 0.9) <= 50"], unit=1000)
    assert found.status == "met"
    assert 1800 <= found.checks[0].estimate <= 2000
    assert 1000 * found.mean_return - found.checks[0].estimate / 1000 >= 9.95


@pytest.mark.slow
def test_a_total_is_not_discounted_and_an_impossible_limit_is_called_so():
    algo, rows = tb.TailPPO(learning=tb.Learning(discount=0.5)), []
    run = tb.train(
        Endless, "mean(cost) <= 99", horizon=100, algo=algo, callback=rows.append, **QUICK
    )
    assert run.config["plan"]["segment_length"] < 100
    assert rows[-1]["mean(cost)"] == run.verdict.checks[0].estimate == 100
    assert run.verdict.status == "violated"
    assert "100% of episodes had a cost above 99, and the worst had 100" in str(run.verdict)
    assert "the limit may be out of reach" in str(run.verdict)
