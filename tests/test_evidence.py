"""What earlier episodes may say against a policy, and what they may not."""

import numpy as np
import pytest
from toys import Dice

import tailbound as tb
from tailbound.risk.history import telling


class Warm(Dice):
    """Only action 0 costs anything, and it pays less, so only an untrained policy takes it."""

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, False, self.t == 10, {"cost": 8 * (1 - action) * self.draw()}


@pytest.mark.slow
def test_an_untrained_policys_episodes_do_not_count_against_the_shipped_one():
    run = tb.train(Warm, "cvar(cost, 0.9) <= 0.5", steps=20_000, quiet=True)
    assert run.verdict.totals["cost"].max() == 0
    assert run.verdict.status == tb.evaluate(run, Warm, episodes=1000).status == "met"


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rare_disaster_counts_whoever_met_it_and_a_habit_does_not(sign):
    rng = np.random.default_rng(0)
    own, alike, untrained = (sign * rng.normal(mean, 1, 250) for mean in (5, 5, 20))
    assert abs(telling([untrained, alike], own)).max() < 10
    alike[0] = sign * 15
    assert abs(telling([untrained, alike], own)).max() == 15
    untrained[0] = sign * 1000
    assert abs(telling([untrained, alike], own)).max() == 1000


class Rare(Dice):
    def __init__(self, rate=1 / 1500, label=""):
        super().__init__()
        self.rate = rate

    def step(self, action):
        return np.float32([0]), 1.0, True, False, {"cost": 100 * (self.draw() < self.rate)}


@pytest.fixture(scope="module")
def breached(tmp_path_factory):
    out = tmp_path_factory.mktemp("rare")
    run = tb.train(Rare, "max(cost) <= 0", steps=512, episodes=12_000, out=out, quiet=True)
    assert run.verdict.status == "violated"
    return out


def clean_sample(policy, env, limit=None, **options):
    verdicts = (tb.evaluate(policy, env, limit, episodes=300, seed=s, **options) for s in range(9))
    return next(verdict for verdict in verdicts if not verdict.totals["cost"].any())


@pytest.mark.parametrize("limit", [None, "prob(cost > 50) <= 0", "cvar(cost, 0.9) <= 0"])
def test_a_breach_on_record_refutes_a_later_never(breached, limit):
    verdict = clean_sample(breached, Rare, limit)
    assert verdict.status == "violated" and "cost of 100 in an earlier episode" in str(verdict)


def test_the_record_goes_with_the_file_and_holds_only_for_its_task(breached, tmp_path):
    assert clean_sample(tb.export(breached, tmp_path / "p.onnx"), Rare).status == "violated"
    assert clean_sample(breached, Rare, env_kwargs={"label": ""}).status == "violated"
    assert clean_sample(breached, lambda: Rare()).status == "undecided"
    assert clean_sample(breached, Rare, env_kwargs={"rate": 0}).status == "met"
    assert clean_sample(breached, Rare, "max(cost) <= 100").status == "met"
