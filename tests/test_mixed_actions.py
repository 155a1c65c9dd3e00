"""Actions that are a Dict or a Tuple, of discrete and continuous parts."""

import json

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from scipy import special, stats
from toys import job_of, random_policy

import tailbound as tb
from tailbound.envs.actions import Actions
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import Nothing
from tailbound.runs.exported import Exported

NESTED = spaces.Dict(
    gear=spaces.Discrete(3, start=-1),
    arm=spaces.Tuple([spaces.Box(0, 2, (2, 2)), spaces.MultiBinary(2)]),
    count=spaces.Box(0, 9, (1,), np.int32),
)
SPACES = [
    NESTED,
    spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([3, 4])]),
    spaces.Dict(a=spaces.Box(-1, 0, ()), b=spaces.Box(0, 5, (2,), np.int64)),
]


class Heaters(gym.Env):
    """Pick the cheaper of two heaters, and match the demand. The best pays 0."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Dict(heater=spaces.Discrete(2), power=spaces.Box(-1, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._drawn(), {}

    def _drawn(self):
        self.seen = self.np_random.uniform(-0.8, 0.8, 2).astype(np.float32)
        return self.seen

    def step(self, action):
        assert action in self.action_space
        (demand, gap), heater, self.t = self.seen, action["heater"], self.t + 1
        miss = abs(action["power"][0] - demand * (2 * heater - 1))
        dearer = abs(gap) * (heater != (gap > 0))
        return self._drawn(), -miss - dearer, False, self.t == 5, {"cost": miss}


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("squashed", [False, True])
def test_a_policy_and_its_file_give_the_same_members_of_the_space(space, squashed, tmp_path):
    env = type("Env", (), {"observation_space": spaces.Box(-1, 1, (3,)), "action_space": space})
    policy = random_policy(env, Nothing(), squashed=squashed)
    path = tb.export(policy, tmp_path / "policy.onnx")
    ours, theirs, flat = policy.episode(0), Exported(path).episode(0), policy.actions.flat
    for observation in np.random.default_rng(0).normal(size=(20, 3)):
        action, exported = ours.act(observation), theirs.act(observation)
        assert action in space and exported in space
        assert flat(action) == pytest.approx(flat(exported), abs=1e-4)
    parts = {entry.key: entry.value for entry in onnx.load(path).metadata_props}["action_parts"]
    assert sum(np.prod(part["shape"]) for part in json.loads(parts)) == policy.actions.size


@pytest.mark.parametrize("space", SPACES)
def test_flattening_an_action_loses_nothing(space):
    actions = Actions.of(space)
    space.seed(0)
    for action in (space.sample(), actions.random(np.random.default_rng(0))):
        again = actions.shaped(actions.flat(action))[()]
        assert again in space and data_equivalence(actions.flat(again), actions.flat(action))
    assert actions.fit_within(space) and not actions.fit_within(Heaters.action_space)


def test_the_density_is_the_product_of_a_normal_and_a_softmax():
    mixed, outputs = distribution_for(Actions.of(Heaters.action_space)), jnp.array([0.2, 1, -1.0])
    found = mixed.log_probability(outputs, jnp.array([0.7, 0, 1]), jnp.float32(0.5))
    wanted = stats.norm(0.2, 0.5).logpdf(0.7) + special.log_softmax([2, -2])[1]
    assert found == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(
    ("algo", "steps"),
    [("tail-sac", 8_000), pytest.param("tail-ppo", 100_000, marks=pytest.mark.slow)],
)
def test_both_parts_are_learnt_together(algo, steps):
    """Random play gets −4.3, and the best power with a fixed heater −1."""
    run = tb.train(Heaters, "mean(cost) <= 2", algo=algo, steps=steps, quiet=True)
    assert run.verdict.status == "met" and run.verdict.mean_return > -0.5


@pytest.mark.slow
def test_a_compiled_environment_takes_them_with_a_mask():
    class Compiled:
        observation_space, action_space, horizon = spaces.Box(0, 1, (1,)), NESTED, 3

        def reset(self, key):
            return jax.random.randint(key, (), 0, 3)

        def observe(self, barred):
            return jnp.zeros(1)

        def action_masks(self, barred):
            return jnp.r_[jnp.arange(3) != barred, jnp.ones(4, bool)]

        def step(self, barred, action, key):
            info = {"cost": action["gear"] + 1 == barred}
            return tb.Step(self.reset(key), action["arm"][0].sum(), False, info)

    for algo in ("tail-sac", "tail-ppo", "trpo", "rac"):
        run = tb.train(Compiled, "mean(cost) <= 1", algo=algo, steps=4096, quiet=True)
        assert run.verdict.totals["cost"].max() == 0 and run.verdict.mean_return > 12


def test_bounds_narrow_only_the_continuous_parts_and_wcsac_refuses():
    actions = job_of(Heaters, action_bounds=(-0.5, 0.5), steps=100).problem.actions
    assert (actions.low, actions.high) == ((0, -0.5), (1, 0.5))
    with pytest.raises(tb.InputError, match="not both"):
        job_of(Heaters, algo="wcsac")
