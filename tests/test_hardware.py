import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import job_of

import tailbound as tb
from tailbound.envs.tasks.physics.arena import arctan2
from tailbound.hardware.chunks import ROWS, in_chunks, mean_in_chunks, mean_of_rows
from tailbound.learn import defaults
from tailbound.learn.optimiser import _minibatch_rows
from tailbound.policy.network import Network

NETWORK = Network.init((5, 8, 8, 2), 1.0, jax.random.key(0))
on_a_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it is about CPUs")
on_a_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="it needs a GPU")


def python(code, *arguments, **environment):
    usual = {k: v for k, v in os.environ.items() if k != "JAX_NUM_CPU_DEVICES"}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, env=usual | environment, text=True)


TELLING_ITS_LANES = """
import sys, jax, tailbound as tb
from tailbound.learn.steps import ppo

fit_critic, devices = ppo.fit_critic, set()

def told(*arguments):
    in_lanes = "side" in jax.sharding.get_abstract_mesh().manual_axes
    lane = jax.lax.axis_index(("side", "place")) if in_lanes else 0
    jax.debug.callback(lambda x: devices.add(int(x)), lane)
    return fit_critic(*arguments)

ppo.fit_critic = told
# With 1,024 slots the rollout, the critic's pass and the descent are all shared.
algo = tb.TailPPO(learning=tb.Learning(minibatches=4))
tb.train("gamble", algo=algo, out=sys.argv[1], steps=100_000, num_envs=1024, episodes=50)
print(*sorted(devices))
"""


@on_a_cpu
@pytest.mark.slow
def test_the_second_team_fits_the_critic_and_the_bytes_are_those_of_one_lane(tmp_path):
    for count in (1, 2, 4, 8):
        # Threads also split sums, so all get as many.
        options = {"JAX_NUM_CPU_DEVICES": str(count), "PJRT_NPROC": "8"}
        told = python(TELLING_ITS_LANES, tmp_path / str(count), **options)
        assert [*map(int, told.split())] == [*range(count // 2, count)]
    assert len({path.read_bytes() for path in tmp_path.glob("*/policy.safetensors")}) == 1


IN_ANY_LANES = """
import jax, jax.numpy as jnp, numpy as np
from tailbound.hardware.chunks import ROWS, in_chunks, mean_in_chunks
from tailbound.hardware.lanes import AXES, in_pieces, side_by_side
from tailbound.hardware.program import Program

x = np.random.default_rng(0).normal(size=(10, ROWS, 64)).astype(np.float32)

def work(x):
    def mean(f):
        return mean_in_chunks(lambda at: f(x.reshape(-1, 64)[at]).mean(0), jnp.arange(8 * ROWS))

    both = side_by_side(lambda: mean(jnp.abs), lambda: mean(jnp.square))
    return *both, in_chunks(jnp.negative, x), *(in_pieces(jnp.max, x[:n]) for n in (2, 8))

rows, alone = x[:8].reshape(-1, 64), Program(work)(x)
truths = abs(rows).mean(0), (rows**2).mean(0), -x, x[:2].max((1, 2)), x[:8].max((1, 2))
print(all(np.allclose(*pair, rtol=1e-4) for pair in zip(alone, truths, strict=True)))
for count in (2, 4, 8):
    mesh = jax.sharding.Mesh(np.reshape(jax.devices()[:count], (2, -1)), AXES)
    print(all(map(np.array_equal, Program(work, lanes=mesh)(x), alone)))
"""


@on_a_cpu
def test_any_number_of_lanes_gives_the_same_pieces():
    assert python(IN_ANY_LANES, JAX_NUM_CPU_DEVICES="8", PJRT_NPROC="8").split() == ["True"] * 4


@on_a_cpu
@pytest.mark.parametrize(
    ("before", "devices"),
    [("", 2), ("jax.devices()", 1), ("jax.config.update('jax_num_cpu_devices', 1)", 1)],
)
def test_lanes_are_asked_for_unless_it_is_settled(before, devices):
    code = f"""
import jax, loky
from tailbound.hardware.lanes import ask_for_lanes
loky.cpu_count = lambda: 8
{before}
ask_for_lanes()
print(jax.device_count())
"""
    assert int(python(code)) == devices


@on_a_cpu
def test_a_gradient_in_chunks_is_the_plain_gradient():
    x = jax.random.normal(jax.random.key(1), (3 * ROWS, 5))

    def gradient(rows, apply):
        return jax.grad(lambda network: jnp.mean(apply(network, x[rows]) ** 2))(NETWORK)

    rows = jnp.arange(len(x))
    chunked = mean_in_chunks(lambda rows: gradient(rows, Network.for_loss), rows)
    plain = gradient(rows, Network.__call__)
    for ours, truth in zip(jax.tree.leaves(chunked), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(ours, truth, rtol=1e-4, atol=1e-6)


def test_chunks_keep_their_rows_in_order():
    x = jax.random.normal(jax.random.key(1), (3, 2 * ROWS, 100))
    np.testing.assert_array_equal(in_chunks(lambda x: 2 * x[..., :2], x), 2 * x[..., :2])
    np.testing.assert_allclose(mean_of_rows(jnp.square, x), np.mean(x**2, (0, 1)), rtol=1e-5)


@pytest.mark.parametrize(("rows", "minibatches"), [(96, 8), (101, 8), (5, 8)])
def test_a_pass_takes_no_row_twice_and_passes_differ(rows, minibatches):
    passes = np.asarray(_minibatch_rows(rows, 20, minibatches, jax.random.key(0))).reshape(20, -1)
    assert passes.shape[1] == rows - rows % min(rows, minibatches)
    assert all(len(set(one)) == len(one) for one in passes)
    assert set(passes.ravel()) == set(range(rows))
    assert len({tuple(one) for one in passes}) >= 5


def test_our_arctan_is_the_usual_one_in_every_quadrant():
    y, x = np.float32(np.random.default_rng(0).normal(size=(2, 5000)) * np.logspace(-6, 2, 5000))
    y[:4], x[:4] = [0, 0, 1, 0], [1, -1, 0, 0]
    np.testing.assert_allclose(arctan2(y, x), np.arctan2(y, x), atol=1e-6)


def test_a_gpu_gets_larger_batches_only_where_steps_abound(monkeypatch):
    def planned(on_cpu, env):
        monkeypatch.setattr(defaults, "on_cpu", lambda: on_cpu)
        return job_of(env)

    cpu, gpu = planned(True, "point-goal"), planned(False, "point-goal")
    assert gpu.plan.slots >= 4 * cpu.plan.slots
    assert gpu.method.learning.learning_rate >= 2 * cpu.method.learning.learning_rate
    assert planned(False, "gamble").plan == planned(True, "gamble").plan


def test_weight_decay_is_spread_over_a_long_run():
    def decay(steps, **settings):
        method = tb.TailPPO(learning=tb.Learning(**settings))
        return job_of("gamble", algo=method, steps=steps, num_envs=256).method.learning.weight_decay

    assert decay(3_000_000) > decay(10**8) > decay(10**9) > 0
    assert decay(10**8, weight_decay=0.0) == 0


@on_a_gpu
def test_a_run_from_a_gpu_acts_alike_on_a_cpu(tmp_path):
    run = tb.train("point-goal", steps=3_000_000, episodes=100, out=tmp_path, quiet=True)
    observations = np.float32(np.random.default_rng(0).uniform(size=(64, 60)))
    np.save(tmp_path / "observations.npy", observations)
    code = f"""
import jax, numpy as np, tailbound as tb
assert jax.default_backend() == "cpu"
policy = tb.load({str(tmp_path)!r}).policy.cooled(0)
for observation in np.load({str(tmp_path / "observations.npy")!r}):
    print(*policy.episode().act(observation))
"""
    there = np.array(python(code, JAX_PLATFORMS="cpu").split(), float).reshape(-1, 2)
    policy = run.policy.cooled(0)
    here = jax.vmap(lambda x: policy.decide(policy.start(), x, jnp.zeros(2))[0].action)(
        observations
    )
    assert here.device.platform == "gpu" and here.std() > 0.1
    np.testing.assert_allclose(here, there, atol=2e-5)
