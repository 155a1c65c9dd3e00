"""Under `jax_enable_x64` we give the same results, and the user's own code keeps its 64 bits."""

import json
import subprocess
import sys

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_conformance import ON_THE_RETURN, SMALL, VARIANTS, assert_ships_whole, small
from toys import Dice, Ledge, same_arrays, stop_after

import tailbound as tb
from tailbound.envs import tasks
from tailbound.envs.wide import Wide
from tailbound.hardware.precision import single_precision, users_precision
from tailbound.hardware.program import Program
from tailbound.hardware.wide import in_64_bits, packed, unpacked

COMPILED = [name for name in tasks.NAMES if not name.endswith("-velocity")]
FEW = {"episodes": 20, "quiet": True}


@pytest.fixture
def turn_on():
    """The global setting, which unlike a context also holds in the threads that we start."""
    before = jax.enable_x64.value
    jax.config.update("jax_enable_x64", False)
    yield lambda: jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_x64", before)


class Fine(Ledge):
    """Each step costs 1 if any part of the state has been rounded to 32 bits."""

    action_space = gym.spaces.Box(-0.5, 0.5, (1,), np.float64)

    def __init__(self):
        self.gain, self.drawn = jnp.eye(1) + 1e-12, []

    def reset(self, key):
        return {"x": super().reset(key), "clock": jnp.array(1e9), "count": 2**40}

    def observe(self, state):
        return state["x"]

    def step(self, state, action, key):
        x = jax.lax.add(self.gain @ state["x"], action) + 0.01 * jax.random.normal(key)
        after = {"x": x, "clock": state["clock"] + self.gain[0, 0], "count": state["count"] + 1}
        exact = (after["clock"] - 1e9 == after["count"] - 2**40) & (self.gain[0, 0] > 1)
        return tb.Step(after, self.reward_of(x, action), False, {"cost": ~exact})

    def reward_of(self, observation, action):
        return jnp.sum(self.gain @ action)

    def sample_initial(self, key):
        return self.reset(key)["x"]

    def draw(self, axes, states):
        self.drawn.append(states["count"])


def test_the_users_setting_returns_inside_ours_and_after_it(turn_on):
    with single_precision():
        with users_precision():
            turn_on()
            assert jnp.zeros(1).dtype == np.float64
        assert jnp.zeros(1).dtype == np.float32
    assert jnp.zeros(1).dtype == np.float64


def test_a_program_takes_numpys_doubles_as_singles(turn_on):
    turn_on()
    assert Program(lambda x, n: x * n)(np.ones(2), 3).dtype == np.float32


def test_a_wide_part_can_call_back_to_python(turn_on):
    def work(x):
        nudged = jax.pure_callback(lambda x: x + 1e-12, jnp.zeros(()), x.astype(np.float64))
        return nudged > x

    turn_on()
    assert Program(lambda x: in_64_bits(work, x))(1.0)


def test_a_wide_part_can_be_batched_and_looped_in_a_narrow_program(turn_on):
    def work(state, key):
        x = jnp.linalg.solve(jnp.eye(3) + jnp.outer(state["x"], state["x"]), state["x"])
        x = x.at[jnp.argmax(x)].add(jax.random.gamma(key, 2.0))
        return {"x": x, "n": state["n"] + jax.random.randint(key, (), 0, 2**50), "z": x[0] * 1j}

    def looped(state, keys):
        def step(state, key):
            return in_64_bits(lambda s, k: packed(work(unpacked(s), k)), state, key), None

        return jax.lax.scan(step, state, keys)[0]

    turn_on()
    start = {"x": jnp.arange(3.0), "n": jnp.array(2**40), "z": jnp.array(1j)}
    keys = jax.random.split(jax.random.key(0), (2, 1))
    found = Program(jax.vmap(looped, (None, 0)))(packed(start), keys)
    found = unpacked(jax.tree.map(np.asarray, found))
    for name, truth in jax.jit(jax.vmap(work, (None, 0)))(start, keys[:, 0]).items():
        assert found[name].dtype == truth.dtype
        np.testing.assert_allclose(found[name], truth, rtol=1e-13)


@pytest.mark.parametrize("name", COMPILED)
def test_a_task_steps_alike_through_gymnasium(name, turn_on):
    def first_step():
        env = gym.make(f"tailbound/{name}-v0")
        env.action_space.seed(0)
        return env.reset(seed=0), env.step(env.action_space.sample())

    plain = first_step()
    turn_on()
    assert same_arrays(first_step(), plain)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.slow
def test_a_users_environment_can_build_on_a_task(name, turn_on):
    turn_on()
    env = Wide(tasks.load(name).make())
    action = np.asarray(env.action_space.sample())
    with single_precision():
        key = jax.random.key(0)
        start = jax.eval_shape(env.reset, key)
        after = jax.eval_shape(env.step, start, action, key).state
    assert str(after) == str(start)


@pytest.mark.slow
@pytest.mark.parametrize("env", ["gamble", Dice])
def test_every_function_gives_the_same_result(env, turn_on, tmp_path):
    def results(out):
        run = tb.train(env, "cvar(cost, 0.9) <= 8", algo=small("tail-ppo"), out=out, **SMALL)
        loaded, file = tb.load(out), tb.export(out, out / "policy.onnx")
        judged = [tb.evaluate(policy, env, **FEW) for policy in (loaded, file)]
        stressed = tb.stress(out, "noise", [0.5], env=env, **FEW)
        assert tb.report(out, out / "report.html", env=env).exists()
        seen = np.ones(run.policy.observations.size)
        words = map(str, (run.verdict, *judged, stressed, tb.solve("tws")))
        return file.read_bytes(), loaded.policy.episode(0).act(seen), *words

    plain = results(tmp_path / "plain")
    turn_on()
    assert results(tmp_path / "wide") == plain
    assert jax.enable_x64.value


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_method_gives_the_same_policy(variant, turn_on):
    task = "invest" if variant in ON_THE_RETURN else "uav"
    plain = tb.train(task, algo=small(variant), horizon=20, **SMALL)
    turn_on()
    assert same_arrays(
        tb.train(task, algo=small(variant), horizon=20, **SMALL).policy, plain.policy
    )


@pytest.mark.slow
def test_a_compiled_environment_keeps_its_64_bits(turn_on, tmp_path):
    turn_on()
    env, options = Fine(), {"algo": small("gsbf"), "out": tmp_path, "resume": True, **SMALL}
    with pytest.raises(KeyboardInterrupt):
        tb.train(env, "max(cost) <= 0", callback=stop_after(1), **options)
    run = tb.train(env, "max(cost) <= 0", **options)
    assert run.verdict.checks[0].estimate == 0
    assert tb.evaluate(lambda seen: [0.1], env, "max(cost) <= 0", **FEW).checks[0].estimate == 0
    assert_ships_whole(run, env.observation_space)
    tb.report(run, tmp_path / "report.html", env=env)
    assert env.drawn[0].tolist() == list(range(2**40, 2**40 + 7))


def test_a_state_that_starts_in_32_bits_stays_in_them(turn_on):
    class Drifting(Ledge):
        def reset(self, key):
            return jnp.zeros(1, jnp.float32)

        def step(self, state, action, key):
            return super().step(state + jax.random.normal(key), action, key)

    turn_on()
    with single_precision():
        env, key = Wide(Drifting()), jax.random.key(0)
        assert env.step(env.reset(key), jnp.zeros(1), key).state.dtype == np.float32


def test_a_gymnasium_environment_a_callback_and_a_rule_keep_the_users_setting(turn_on):
    seen = {}

    def note(who):
        seen.setdefault(who, set()).add(jax.enable_x64.value)
        return 0

    class Watching(Dice):
        def __init__(self):
            super().__init__()
            note("constructor")

        def draw(self):
            return super().draw() + note("step")

    turn_on()
    options = {"algo": small("tail-ppo"), "workers": 1, **SMALL}
    tb.train(Watching, "cvar(cost, 0.9) <= 8", callback=lambda row: note("callback"), **options)
    tb.evaluate(lambda seen: note("rule"), Watching, **FEW)
    assert seen == {who: {True} for who in ("constructor", "step", "callback", "rule")}


@pytest.mark.slow
def test_a_file_can_turn_it_on_as_the_command_imports_it(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")  # so that the state also crosses the lanes
    (tmp_path / "fine.py").write_text(
        f"import sys, jax\nsys.path += {sys.path!r}\njax.config.update('jax_enable_x64', True)\n"
        "from test_x64 import Fine\n"
    )
    flags = "--steps 20000 --num-envs 256 --episodes 40 --width 4 --quiet --json"
    command = [sys.executable, "-m", "tailbound.cli", "train", "fine.py:Fine", *flags.split()]
    command += ["--constraint", "max(cost) <= 0"]
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=False)
    assert json.loads(done.stdout)["checks"][0]["estimate"] == 0
