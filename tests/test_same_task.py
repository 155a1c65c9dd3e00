"""A verdict is on the user's own task, and on what their constraint means."""

import enum
import runpy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Dice, Ledge, Scripted

import tailbound as tb
from tailbound.envs.observations import Observations
from tailbound.risk.grammar import parse, parse_all
from tailbound.risk.totals import Total, record, total_of, zero_totals

ROADS = """
import gymnasium as gym, toys

class Road(toys.Endless):
    def __init__(self, toll=0, pay=0):
        self.toll, self.pay = toll, pay
    def step(self, action):
        return super().step(action)[0], self.pay, False, False, {"cost": self.toll}

class Lane(Road):
    pass

def make(**options):
    return Road(**options)

gym.register("Road-v0", Road, max_episode_steps=50)
gym.register("Dear-v0", Road, max_episode_steps=50, kwargs={"toll": 9})
"""
pytestmark = pytest.mark.filterwarnings("ignore:.*already in registry")


def totals(env, limit, agent=lambda _: np.int64(0), **options):
    verdict = tb.evaluate(agent, env, limit, **{"episodes": 2} | options)
    return {name: column[0] for name, column in verdict.totals.items()}


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    folder = tmp_path_factory.mktemp("road")
    (folder / "roads.py").write_text(ROADS)
    options = {"env_kwargs": {"toll": 2}, "horizon": 3, "steps": 512, "episodes": 40}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run = tb.train("roads.py:Road", "mean(cost) <= 1", out="run", quiet=True, **options)
        yield run, runpy.run_path("roads.py")


@pytest.mark.parametrize(
    "name", ["roads.py:Road", "./roads.py:Road", "roads.py:make", "Road-v0", "roads:Road-v0"]
)
def test_the_runs_arguments_and_horizon_hold_however_it_is_spelt(road, name, capsys):
    assert totals(name, None, road[0]) == {"return": 0, "cost": 6}
    assert f"{name} (toll=2, horizon 3)" in capsys.readouterr().err
    assert totals(name, None, road[0], env_kwargs={"pay": 1}) == {"return": 3, "cost": 6}
    assert totals(name, None, road[0], env_kwargs={"toll": 1}, horizon=4)["cost"] == 4


def test_what_the_user_has_chosen_or_named_otherwise_is_not_overridden(road, capsys):
    run, names = road
    assert totals(names["Road"], None, run)["cost"] == 6
    assert totals(partial(names["Road"], toll=5), None, run)["cost"] == 15
    assert totals(names["Road"](7), None, run)["cost"] == 21
    assert totals("Dear-v0", None, run)["cost"] == 27
    assert totals("Road-v0", None, run, env_kwargs={"max_episode_steps": 10})["cost"] == 20
    assert totals(names["Lane"], None, run, horizon=5)["cost"] == 0
    assert "not given the run's toll=2" in capsys.readouterr().err


def test_stress_and_report_keep_them_too(road, tmp_path):
    stress = tb.stress(
        road[0], "pay", [1, 2], env="./roads.py:make", env_kwargs={"pay": 0}, episodes=2
    )
    assert [(at.mean_return, *at.risks) for at in stress.levels] == [(3, 6), (6, 6)]
    page = tb.report("run", tmp_path / "report.html", env="./roads.py:Road").read_text("utf-8")
    assert "(toll=2, horizon 3)" in page and "went otherwise" not in page


def test_arguments_that_json_would_change_must_be_given_again():
    def make(prices):
        return Scripted([{"cost": prices.get(1, 0)}])

    run = tb.train(make, env_kwargs={"prices": {1: 5}}, steps=512, episodes=2, quiet=True)
    with pytest.raises(tb.InputError, match="could not be saved: prices"):
        tb.evaluate(run, make)


class Timetable(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Takes `skip` steps at once, fines each time limit, and ends at the `laps`-th."""

    def __init__(self, env, skip=1, laps=1):
        gym.utils.RecordConstructorArgs.__init__(self, skip=skip, laps=laps)
        super().__init__(env)
        self.skip, self.laps = skip, laps

    def reset(self, **options):
        self.lap = 0
        return super().reset(**options)

    def step(self, action):
        for _ in range(self.skip):
            observation, _, _, late, _ = self.env.step(action)
        if late:
            self.lap += 1
            self.env.reset()
        return observation, 1.0, False, self.lap == self.laps, {"cost": 100 * late}


@pytest.mark.parametrize(("skip", "laps", "steps"), [(1, 1, 8), (4, 1, 2), (1, 3, 24)])
@pytest.mark.parametrize("six", [False, True])
def test_an_id_plays_with_its_wrappers_around_its_time_limit(skip, laps, steps, six):
    wrapper = Timetable.wrapper_spec(skip=skip, laps=laps)
    core = partial(Scripted, [{"cost": 0}] * 99, six=six)
    gym.register("Timed-v0", core, max_episode_steps=8, additional_wrappers=(wrapper,))
    expected = {"return": steps, "cost": 100 * laps}
    assert totals("Timed-v0", "mean(cost) <= 1") == expected
    if not six:
        assert totals(lambda: gym.make("Timed-v0"), "mean(cost) <= 1") == expected
    if skip == laps == 1:
        assert totals("Timed-v0", "mean(cost) <= 1", horizon=20) == {"return": 20, "cost": 100}


class Arrives(Dice):
    """Half of its episodes report a time of 30, as do all of those that take action 1."""

    def step(self, action):
        *outcome, ended, _ = super().step(action)
        arrived = ended and (action == 1 or self.draw() < 0.5)
        return *outcome, ended, {"minutes": 30} if arrived else {}


@pytest.mark.parametrize("kind", ["last", "peak", "lowest"])
def test_an_episode_without_a_reading_has_no_total_until_the_user_gives_one(kind, tmp_path):
    limit = f"mean({kind}(minutes)) <= 40"
    with pytest.raises(tb.InputError, match=rf"{kind}\(minutes, missing=N\)"):
        tb.evaluate(lambda _: 0, Arrives, limit)
    with pytest.raises(tb.InputError, match="missing=N"):
        tb.train(Arrives, limit, out=tmp_path / "run")
    assert not any(tmp_path.iterdir())
    assert tb.evaluate(lambda _: 1, Arrives, limit, episodes=300).status == "met"
    name = f"{kind}(minutes, missing=90)"
    verdict = tb.evaluate(lambda _: 0, Arrives, f"mean({name}) <= 40", episodes=300)
    assert (verdict.status, set(verdict.totals[name])) == ("violated", {30, 90})
    signal = tb.check(Arrives).signals["minutes"]
    assert signal.totals[kind] == (30, 30, 30) and 0.1 < signal.missing < 0.4


def test_training_saving_and_export_take_what_a_missing_reading_counts_as(tmp_path):
    limit = "mean(last(minutes, missing=90)) <= 40"
    run = tb.train(Arrives, limit, steps=8192, episodes=300, out=tmp_path / "run", quiet=True)
    assert run.verdict.status == "met"  # which takes action 1, at no gain if a miss counted as 0
    exported = tb.export(tmp_path / "run", tmp_path / "policy.onnx")
    first, second = (tb.evaluate(each, Arrives, episodes=50).totals for each in (run, exported))
    np.testing.assert_equal(first, second)


def test_the_solver_asks_for_it_too():
    class Slips(gym.Wrapper):
        def step(self, action):
            *outcome, _ = self.env.step(action)
            return *outcome, {"depth": 3} if outcome[0] == 4 else {}

    def lake():
        return Slips(gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=6))

    with pytest.raises(tb.InputError, match="missing=N"):
        tb.solve(lake, "max(last(depth)) <= 3")
    assert tb.solve(lake, "max(last(depth, missing=9)) <= 3").status == "optimal"
    assert tb.solve(lake, "max(last(depth, missing=9)) <= 2").status == "impossible"


@pytest.mark.parametrize("kind", ["sum", "peak", "lowest", "last", "any"])
@pytest.mark.parametrize("values", [[], [-2], [3, np.nan, -1, 0, np.nan], [np.nan, 0]])
def test_a_whole_episode_adds_up_as_its_steps_do(kind, values):
    total = Total("x", kind, 7 if kind in ("peak", "lowest", "last") else None)
    so_far = zero_totals(np, [total])
    for value in [np.nan, *values]:
        so_far = record(np, [total], so_far, np.array([value], float))
    assert so_far.totals[0] == total_of(total, [value for value in values if value == value])


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (spaces.Discrete(3), -1),
        (spaces.Discrete(3), 3),
        (spaces.Discrete(3), 1.5),
        (spaces.Discrete(3, start=5), 4),
        (spaces.Discrete(3), np.array([0, 1])),
        (spaces.Discrete(3), np.ma.masked),
        (spaces.MultiDiscrete([2, 3]), [2, 0]),
        (spaces.MultiDiscrete([2, 3]), [0, -1]),
        (spaces.Box(0, 1, (2,)), np.ma.array([1, 9], mask=[0, 1])),
        (spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)])), {"a": (-1,)}),
        (spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Box(0, 1, (1,))]), ([0], [0, 0])),
        (spaces.OneOf([spaces.Discrete(2), spaces.Discrete(2)]), (-1, 0)),
    ],
)
def test_an_observation_is_never_read_as_another(space, value):
    with pytest.raises(tb.InputError, match="does not fit the space"):
        Observations.of(space).flatten(value)


@pytest.mark.parametrize("masked", [np.ma.masked, np.ma.array([5.0], mask=[1])])
def test_a_masked_signal_is_no_number(masked):
    with pytest.raises(tb.InputError, match="one finite number"):
        totals(Scripted([{"cost": masked}]), "mean(cost) <= 1")


class Zone(enum.Enum):
    NORTH = 1


@pytest.mark.parametrize("key", [3, np.int64(3), (0, 1), Zone.NORTH, b"x", None, 1.5])
def test_keys_need_not_be_strings(key):
    space = spaces.Dict([(key, spaces.Discrete(2)), ("b", spaces.Box(0, 1, (1,)))])
    saved = Observations(Observations.of(space).layout)
    assert saved.flatten({"b": [0.5], key: 1}).tolist() == [0, 1, 0.5]
    env = Scripted([{key: 1, "zones": {1: 4}}], observations=space)
    assert totals(env, "mean(sum(zones.1)) <= 9")["sum(zones.1)"] == 4


def test_an_entry_named_return_is_not_taken_for_the_reward():
    def reporting(*values):
        return Scripted([{"return": value, "cost": 0} for value in values])

    class Profits(Ledge):
        def step(self, *arguments):
            return super().step(*arguments)._replace(info={"return": -1.0})

    for env in (reporting(None, -0.3), Profits):
        with pytest.raises(tb.InputError, match="Rename that key"):
            totals(env, "mean(return) >= 0")
    assert totals(reporting(0.1, -0.3), "mean(cost) <= 1")["return"] == 2
    assert totals(reporting(1, 2), "mean(return) >= 0")["return"] == 2  # it repeats the sum
    assert "info['return']" in tb.check(reporting(0.1)).unusable


@pytest.mark.parametrize(
    ("bare", "worst", "best"),
    [
        ("quantile(return, 0.95) >= 80", "quantile(return, 0.05) >= 80", "best=5%) >= 80"),
        ("quantile(cost, 0.1) <= 3", "quantile(cost, 0.9) <= 3", "best=10%) <= 3"),
    ],
)
def test_a_quantile_on_the_good_side_must_be_spelt_out(bare, worst, best):
    with pytest.raises(tb.InputError) as refusal:
        parse_all(bare)
    spelt = f"{bare.split(',')[0]}, {best}"
    assert spelt in str(refusal.value) and spelt.replace("best", "worst") in str(refusal.value)
    assert parse_all(spelt.replace("best", "worst")) == parse_all(worst)
    assert parse_all(spelt) == (parse(bare),) and str(parse(spelt)) == spelt
    assert str(parse(bare)) == bare  # as a saved run has it
    assert parse_all(bare.replace("0.95", "0.5").replace("0.1", "0.5"))
