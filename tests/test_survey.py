import json

import numpy as np
import pytest
from toys import Endless, Scripted

import tailbound as tb
from tailbound.cli.main import run
from tailbound.risk.grammar import parse

INFOS = [
    {"car": {"speed": 3}, "stock": np.array([4, 5]), "name": "a", "x y": 1, "bad": 0},
    {"crashed": True, "bad": np.inf, "image": np.zeros((9, 9)), "none": None, "empty": []},
    {"car": {"speed": -2}, "crashed": False},
]


def test_each_signal_is_listed_with_its_range_and_totals():
    survey = tb.check(Scripted(INFOS))
    assert list(survey.signals) == ["return", "car.speed", "stock[0]", "stock[1]", "crashed"]
    assert set(survey.unusable) == {"name", "x y", "bad"}
    speed = survey.signals["car.speed"]
    assert (speed.lowest, speed.highest, speed.reported) == (-2, 3, pytest.approx(2 / 3))
    means = {kind: mean for kind, (_, mean, _) in speed.totals.items()}
    assert means == {"sum": 1, "peak": 3, "lowest": -2, "last": -2}
    assert (survey.horizon, survey.episodes, survey.observation_size) == (3, 100, 2)


class Falls(Endless):
    """Ends at step 30 under random actions, as if by a time limit, but not under the action 1."""

    def reset(self, *, seed=None, options=None):
        self.t = self.slips = 0
        return super().reset()

    def step(self, action):
        self.t, self.slips = self.t + 1, self.slips + (action == 0)
        return np.zeros(1), 1.0, self.t == 30 and self.slips > 0, False, {}


def test_failing_at_one_step_is_not_taken_for_a_time_limit():
    assert tb.check(Falls).horizon_is.startswith("an estimate")
    assert tb.check(Scripted(INFOS)).horizon_is == "as seen in trial episodes"


def test_the_suggested_constraint_can_be_used():
    suggested = str(tb.check(Scripted(INFOS))).split('"')[-2]
    assert parse(suggested).total.name == "crashed"
    assert "cvar(return, 0.9) >=" in str(tb.check("Taxi-v4", episodes=2))  # its `prob` is no cost


def test_an_environment_with_no_randomness_or_end_is_called_so():
    assert tb.check(Endless, horizon=5).seeds == "fixed"
    with pytest.raises(tb.InputError, match="horizon=N"):
        tb.check(Endless)


@pytest.mark.parametrize(
    ("arguments", "horizon_is"),
    [
        (["tws"], "where episodes are cut"),
        (["CartPole-v1", "--env-kwargs", '{"max_episode_steps": -1}'], "an estimate"),
    ],
)
def test_the_command(arguments, horizon_is, capsys):
    assert run(["check", *arguments, "--episodes", "5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["horizon_is"].startswith(horizon_is)
