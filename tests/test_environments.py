import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gamble import Gamble
from gymnasium import spaces
from toys import QUICK, Endless, Scripted, random_policy

import tailbound as tb
from tailbound.envs.observations import Observations
from tailbound.policy.memories import Nothing
from tailbound.runs.exported import Exported


def always(action):
    return lambda observation: np.int64(action)


def totals(env, constraints, **options):
    verdict = tb.evaluate(always(0), env, constraints, episodes=2, **options)
    return {name: column[0] for name, column in verdict.totals.items()}


@pytest.mark.parametrize(
    ("name", "action", "reward", "mean_cost", "deviation"),
    [
        ("tws", 0, 50, 50, 0),
        ("hihr", 1, 5, 5, 0),
        ("gamble", 1, 20, 10, 5**0.5),
        ("gamble", 2, 30, 10, 45**0.5),
        ("lotto", 2, 30, 6, 178.2**0.5),
    ],
)
def test_small_tasks_pay_and_cost_what_their_tables_say(name, action, reward, mean_cost, deviation):
    found = tb.evaluate(always(action), name, episodes=400).totals
    assert set(found["return"]) == {reward}
    assert found["cost"].mean() == pytest.approx(mean_cost, abs=3 * deviation / 20)
    assert found["cost"].std() == pytest.approx(deviation, rel=0.2)


def test_importing_the_package_does_not_load_jax():
    code = "import sys, tailbound, gymnasium; gymnasium.spec('tailbound/tws-v0')\n"
    code += "print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("six", [False, True])
def test_five_and_six_values_give_the_same_totals(six):
    env = Scripted([{"cost": 0}, {"cost": np.True_}, {"cost": 0.7}], six=six)
    assert totals(env, "mean(cost) <= 9") == {"return": 3, "cost": 1.7}


def test_nested_signals_and_each_kind_of_total():
    infos = [
        {"car": {"speed": 3}, "stock": np.array([4, 5])},
        {"crashed": True},
        {"car": {"speed": 2}, "crashed": False},
    ]
    limits = ["min(lowest(car.speed)) >= 0", "mean(sum(stock[1])) <= 9", "prob(crashed) <= 1%"]
    assert totals(Scripted(infos), limits) == {
        "return": 3,
        "lowest(car.speed)": 2,
        "sum(stock[1])": 5,
        "crashed": 1,
    }


def test_a_horizon_ends_an_endless_environment():
    assert totals(Endless, "mean(cost) <= 9", horizon=100)["cost"] == 100


@pytest.mark.parametrize(
    "env",
    [
        Gamble,
        Gamble(),
        lambda: Gamble(),
        "examples/gamble.py:Gamble",
        "tailbound:tailbound/gamble-v0",
        gym.make("tailbound/gamble-v0"),
    ],
    ids=["class", "object", "factory", "file", "module", "wrapped"],
)
def test_ways_of_naming_an_environment(env, monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    assert tb.evaluate(always(1), env, episodes=2).mean_return == 20


NESTED = spaces.Dict(
    b=spaces.Discrete(3, start=4),
    a=spaces.Tuple([spaces.Box(0, 1, (2, 2)), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
    c=spaces.OneOf([spaces.Text(3, charset="zya"), spaces.Box(0, 1, (2,))]),
)
READABLE = spaces.Dict({**NESTED, "c": spaces.OneOf([spaces.Discrete(3), spaces.Box(0, 1, (2,))])})


def test_a_saved_layout_flattens_as_gymnasium_does():
    NESTED.seed(0)
    saved = Observations(Observations.of(NESTED).layout)
    for observation in (NESTED.sample() for _ in range(10)):
        flat = saved.flatten(dict(reversed(observation.items())))
        np.testing.assert_array_equal(flat, spaces.flatten(NESTED, observation))
    assert saved.field(5) == "entry 2 of the observation['a'][0]"


@pytest.mark.parametrize(
    ("actions", "algo"),
    [
        (spaces.Discrete(3, start=-1), "ppo-lag"),
        pytest.param(spaces.MultiBinary([2, 2]), "tail-ppo", marks=pytest.mark.slow),
        (spaces.MultiDiscrete([2, 4], start=[5, -1], dtype=np.int8), "tail-ppo"),
        pytest.param(spaces.Box(0.1, 0.7, (2,), np.float64), "rac", marks=pytest.mark.slow),
        (spaces.Box(0, 9, (2,), np.int32), "ppo"),
    ],
)
def test_spaces_train_save_and_load_with_costs_that_are_always_zero(actions, algo, tmp_path):
    env = Scripted([{"cost": 0}, {}], actions, READABLE)  # it asserts that every action is legal
    rows = []
    run = tb.train(
        env,
        "max(cost) <= 0",
        algo=algo,
        out=tmp_path,
        callback=rows.append,
        **QUICK | {"steps": 1024},
    )
    assert np.isfinite(list(rows[-1].values())).all()
    for policy in (tb.load(tmp_path).policy, Exported(tb.export(run, tmp_path / "policy.onnx"))):
        episode = policy.episode(seed=0)
        env.step(episode.act(env.reset()[0]))
        env.step(episode.act(READABLE.sample(), {}))  # training saw the cost omitted too
    assert run.verdict.totals["cost"].tolist() == [0] * 200


@pytest.mark.parametrize(
    ("env", "told"),
    [
        (Scripted([{"costs": 1, "x": {"y": 2}}]), r"Keys seen: costs, x\.y"),
        (Scripted([{"cost": 1}, {"cost": np.nan}]), "step 2 .*'cost'.*nan"),
        (Scripted([{"cost": np.ones(2)}]), r"cost\[0\]"),
        (Scripted([{"cost": "1"}]), "one finite number"),
        (Scripted([], spaces.Box(-np.inf, np.inf, (1,))), "action_bounds"),
        (Scripted([], spaces.Dict(a=spaces.Text(2))), "Wrap the environment"),
        (Scripted([], observations=spaces.Sequence(spaces.Discrete(2))), "wraps the environment"),
        (Endless, "horizon=N"),
        (42, "not an environment"),
        ("no_such_module:Env-v0", "Cannot import"),
        ("missing.py:Env", "no file"),
    ],
)
def test_an_unusable_environment_is_refused_before_anything_is_written(env, told, tmp_path):
    with pytest.raises(tb.InputError, match=told):
        tb.train(env, "mean(cost) <= 1", out=tmp_path / "run")
    assert not any(tmp_path.iterdir())


def test_nan_that_only_the_judged_policy_causes_is_an_error():
    class Diverges(Endless):
        def step(self, action):
            return np.float32([np.nan if action == 7 else 0]), *super().step(action)[1:]

    with pytest.raises(tb.InputError, match=r"At step 1 .* observation is nan"):
        tb.evaluate(always(7), Diverges, horizon=3)


def test_action_bounds_make_an_unbounded_box_usable():
    env = Scripted([{"cost": 0}], spaces.Box(-np.inf, np.inf, (1,)))
    policy = tb.train(env, action_bounds=(2, 3), **QUICK).policy
    assert 2 <= policy.episode().act(np.zeros(2))[0] <= 3
    assert tb.evaluate(policy, env).status == "unconstrained"


class Breaks:
    observation_space, action_space, horizon = spaces.Box(0, 9, (1,)), spaces.Discrete(2), 4

    def reset(self, key):
        return jnp.zeros(1)

    def observe(self, state):
        return state

    def step(self, state, action, key):
        return tb.Step(state + 1, 0.0, False, {"cost": jnp.sqrt(2 - state[0])})


class GoesBlind(Breaks):
    def observe(self, state):
        return 1 / (state - 2)


def test_nan_from_a_compiled_environment_is_an_error_and_not_an_omission():
    with pytest.raises(tb.InputError, match=r"At step 4 .* NaN or infinity in 'cost'"):
        tb.train(Breaks, "max(cost) <= 9", **QUICK)


@pytest.mark.parametrize(
    ("env", "told"), [(Breaks, "At step 4 .* 'cost'"), (GoesBlind, "At step 2 .* the observation")]
)
def test_the_first_fault_is_the_one_reported(env, told):
    with pytest.raises(tb.InputError, match=told):
        tb.evaluate(random_policy(env, Nothing(), repeat=2), env, "max(cost) <= 9")


def test_the_benchmarks_cartpole_is_gymnasiums():
    path = Path(__file__).parents[1] / "benchmarks/speed/cartpole.py"
    ours, theirs = runpy.run_path(str(path))["CartPole"](), gym.make("CartPole-v1")
    state, step, fallen = tuple(theirs.reset(seed=0)[0]), jax.jit(ours.step), False
    while not fallen:
        action = int(state[2] > -0.03)
        state, reward, fallen, _ = step(state, action, None)
        observation, *outcome = theirs.step(action)[:3]
        np.testing.assert_allclose(ours.observe(state), observation, atol=1e-4)
        assert [reward, fallen] == outcome
