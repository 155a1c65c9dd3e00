"""Images, and parts of an observation that no policy can read."""

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces
from toys import Scripted, job_of

import tailbound as tb
from tailbound.envs.images import Image, images_in
from tailbound.policy.encoder import Encoder
from tailbound.runs.exported import Exported


class Dot(gym.Env):
    """Say whether the dot is in the half that the arrow names."""

    observation_space = spaces.Dict(
        arrow=spaces.Discrete(2), camera=spaces.Box(0, 255, (2, 14, 14), np.uint8)
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._drawn(), {}

    def _drawn(self):
        (row, column), arrow = self.np_random.integers(14, size=2), self.np_random.integers(2)
        self.answer, camera = (column < 7) ^ arrow, np.zeros((2, 14, 14), np.uint8)
        camera[1, row, column] = 255
        return {"arrow": arrow, "camera": camera}

    def step(self, action):
        self.t, right = self.t + 1, float(action == self.answer)
        return self._drawn(), right, False, self.t == 4, {}


@pytest.mark.parametrize(
    ("space", "found"),
    [
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), [(0, 7, 7, 3, False)]),
        (spaces.Box(0, 1, (4, 84, 60)), [(0, 84, 60, 4, True)]),
        (spaces.Box(0, 255, (20, 30), np.uint8), [(0, 20, 30, 1, False)]),
        (Dot.observation_space, [(2, 14, 14, 2, True)]),
        (spaces.Box(-np.inf, np.inf, (30, 20)), []),
        (spaces.Box(0, 1, (2, 3, 4)), []),
    ],
)
def test_an_image_is_told_from_a_table(space, found):
    assert list(images_in(space)) == found


def test_the_encoder_is_two_convolutions():
    key = jax.random.key(0)
    encoder, x = (
        Encoder.init(Image(0, 22, 18, 3, False), (0,), key),
        jax.random.normal(key, (1188,)),
    )
    expected = x.reshape(1, 22, 18, 3)
    first, second = encoder.weights
    for kernel, order in (
        (first.reshape(16, 2, 2, 3), "OHWI"),
        (second.reshape(16, 16, 3, 3), "OIHW"),
    ):
        axes = "NHWC", order, "NHWC"
        expected = jax.lax.conv_general_dilated(
            expected, kernel, (2, 2), "VALID", dimension_numbers=axes
        ).clip(0)
    assert np.allclose(encoder(x), expected[0].transpose(2, 0, 1).ravel(), atol=1e-4)


def test_no_pixel_is_lost_where_the_patches_do_not_fit():
    encoder = Encoder.init(Image(0, 25, 14, 1, True), (0,), jax.random.key(0))
    slopes = jax.jit(jax.grad(lambda x: encoder(x).sum()))(np.ones(350, np.float32))
    assert np.all(slopes != 0)


@pytest.mark.parametrize(
    ("algo", "steps", "history"),
    [("tail-ppo", 12_000, 0), pytest.param("tail-sac", 12_000, 2, marks=pytest.mark.slow)],
)
def test_it_learns_from_an_image_and_exports(algo, steps, history, tmp_path):
    options = {"algo": algo, "quiet": True}
    run = tb.train(Dot, steps=steps, history=history, out=tmp_path / "run", **options)
    assert run.verdict.mean_return > 3.6  # a guess gets 2
    ours, theirs = tb.load(run.path).policy, Exported(tb.export(run, tmp_path / "policy.onnx"))
    seen = [Dot().reset(seed=seed)[0] for seed in range(30)]
    assert [*map(ours.episode(0).act, seen)] == [*map(theirs.episode(0).act, seen)]
    job = job_of(Dot, "mean(return) >= 1", init=run, **options)
    child = job.method.policy(
        jax.jit(lambda key: job.method.init(job.problem, key))(job.seeds.key())
    )
    first, same = (policy.cooled(0).episode(0) for policy in (ours, child))
    assert [first.act(x, {}, 0.0) for x in seen] == [same.act(x, {}, 0.0) for x in seen]


@pytest.mark.parametrize("part", [spaces.Text(9), spaces.Sequence(spaces.Discrete(2))])
def test_a_part_that_cannot_be_read_is_named_with_the_way_to_drop_it(part):
    space = spaces.Dict(level=spaces.Box(0, 1), mission=part)
    for command in (tb.check, tb.train):
        with pytest.raises(
            tb.InputError, match=r"\['mission'\].*FilterObservation\(env, \['level'\]"
        ):
            command(Scripted([{}], observations=space))
