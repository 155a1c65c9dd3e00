"""No masked action is ever taken. Each environment here raises if one is."""

import json

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from toys import job_of

import tailbound as tb
from tailbound.algos import METHODS
from tailbound.envs.actions import Actions
from tailbound.envs.masks import read_mask
from tailbound.policy.distributions import ILLEGAL, Categorical

LIMIT = "cvar(cost, 0.9) <= 9"
SHORT = {"steps": 1024, "episodes": 100, "quiet": True}


class Berths(gym.Env):
    """Six ships each take a free berth. A later one pays more, and only the mask shows which."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(4, start=1)

    def __init__(self, told="info"):
        self.told = told
        if told == "method":
            self.action_masks = lambda: self.free

    def _info(self, first=False):
        self.free = self.np_random.random(4) < 0.5
        self.free[0] |= not self.free.any()
        told = self.told == "info" or (self.told == "steps" and not first)
        return {"action_mask": self.free.astype(np.int8)} if told else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), self._info(first=True)

    def step(self, berth):
        assert self.free[berth - 1], f"berth {berth} is taken"
        self.t += 1
        info = {"cost": self.np_random.random(), **self._info()}
        if self.t == 6:
            info["action_mask"] = np.zeros(4)
        return np.zeros(1, np.float32), float(berth), False, self.t == 6, info


BEST = 6 * (4 / 2 + 3 / 4 + 2 / 8 + 1 / 8)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("berths")
    return tb.train(Berths, LIMIT, algo="tail-ppo", steps=8000, out=out, quiet=True)


def test_it_learns_the_best_legal_action(run):
    assert run.verdict.status == "met"
    assert run.verdict.mean_return > 0.97 * BEST


@pytest.mark.parametrize(
    "algo",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name != "tail-sac"))
        for name in METHODS
        if name != "gsbf"
    ],
)
def test_every_method_obeys_a_mask_from_a_method(algo):
    rows = []
    tb.train(Berths, LIMIT, algo=algo, env_kwargs={"told": "method"}, callback=rows.append, **SHORT)
    assert all(abs(value) < 1e4 for value in rows[-1].values())


def test_acting_needs_the_mask_from_the_first_step_on(run):
    policy, (observation, info) = tb.load(run.path).policy, Berths().reset(seed=0)
    for berth in range(4):
        mask = {"action_mask": np.arange(4) == berth}
        assert policy.episode().act(observation, mask) == berth + 1
    with pytest.raises(tb.InputError, match=r"action_mask.*reset"):
        policy.episode().act(observation)
    with pytest.raises(tb.InputError, match="gives none"):
        tb.evaluate(policy, Lax, quiet=True)
    assert "action_mask" in info


class Lax(Berths):
    def __init__(self):
        super().__init__(told="never")

    def step(self, berth):
        self.free[:] = True
        *outcome, info = super().step(berth)
        return *outcome, {"cost": info["cost"]}


def test_the_exported_graph_takes_the_mask_as_one_more_input(run, tmp_path):
    path = tb.export(run, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(path)
    feed = {x.name: np.zeros((4, x.shape[1]), np.float32) for x in session.get_inputs()}
    assert list(feed) == ["observation", "signals", "memory", "noise", "action_mask"]
    assert feed["observation"].shape == (4, 1)
    feed["action_mask"] = np.eye(4, dtype=np.float32)
    assert session.run(["action"], feed)[0].ravel().tolist() == [1, 2, 3, 4]
    played = (tb.evaluate(p, Berths, episodes=50, quiet=True) for p in (run, path))
    assert next(played).mean_return == next(played).mean_return


def test_a_rule_is_judged_on_its_own_actions_alone():
    class Picky(Lax):
        def step(self, berth):
            assert berth == 2
            return super().step(berth)

    assert tb.evaluate(lambda _: 2, Picky, LIMIT, episodes=100, quiet=True).status == "met"
    stressed = tb.stress(lambda _: 2, "noise", [0, 1], env=Picky, episodes=5, quiet=True)
    assert stressed.status == "unconstrained"


def test_an_agent_gets_the_mask_of_the_reset():
    class Greedy:
        def episode(self, seed):
            return self

        def act(self, observation, info=None, reward=None):
            return 1 + np.flatnonzero(info["action_mask"])[-1]

    verdict = tb.evaluate(Greedy(), Berths("method"), episodes=400, quiet=True)
    assert verdict.mean_return == pytest.approx(BEST, abs=0.4)


@pytest.mark.parametrize(
    ("given", "told"),
    [({"env_kwargs": {"told": "steps"}}, "`info` of `reset`"), ({"repeat": 2}, "omit repeat")],
)
def test_what_could_lead_to_an_illegal_action_is_refused(given, told):
    class Forgiving(Berths):
        def step(self, berth):
            return super().step(1 + self.free.argmax())

    with pytest.raises(tb.InputError, match=told):
        job_of(Forgiving, LIMIT, **given)


PAIR = Actions.of(spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1), c=spaces.Discrete(3)))


@pytest.mark.parametrize(
    "mask",
    [
        [0, 1, 1, 0, 1],
        np.array([0, 1, 1, 0, 1], bool),
        ([0, 1], None, np.int8([1, 0, 1])),
        {"c": [True, False, True], "a": (0.0, 1.0)},
    ],
)
def test_every_spelling_of_a_mask_is_read_alike(mask):
    assert read_mask(PAIR, None, {"action_mask": mask}).tolist() == [0, 1, 1, 0, 1]
    assert read_mask(PAIR, {"action_mask": mask}, {}).tolist() == [0, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("mask", "told"),
    [
        ([1, 1, 1], "5 flags"),
        ([0, -np.inf, 0, 0, 0], "5 flags"),
        ([0, 1, 2, 3, 4], "5 flags"),
        ("all", "5 flags"),
        ([0, 0, 1, 1, 1], "allows nothing"),
    ],
)
def test_a_mask_that_is_no_list_of_flags_is_refused(mask, told):
    with pytest.raises(tb.InputError, match=told):
        read_mask(PAIR, None, {"action_mask": mask})


def test_a_masked_softmax_is_that_of_the_legal_actions():
    masked, plain = (Categorical(Actions.of(spaces.Discrete(n)), n == 3) for n in (3, 2))
    old, new = jnp.array([[0.3, ILLEGAL, -1.0], [1.0, ILLEGAL, 2.0]])
    short, one = (old[::2], new[::2]), jnp.ones(())
    assert masked.divergence(old, new, one) == pytest.approx(plain.divergence(*short, one))
    assert 3 * masked.regulariser(old, one) == pytest.approx(2 * plain.regulariser(short[0], one))


class CompiledBerths:
    observation_space, action_space, horizon = spaces.Box(0, 1, (1,)), spaces.Discrete(4), 6

    def reset(self, key):
        return jax.random.bernoulli(key, 0.5, (4,)).at[0].set(True)

    def observe(self, free):
        return jnp.zeros(1)

    def action_masks(self, free):
        return free

    def step(self, free, berth, key):
        return tb.Step(self.reset(key), 1.0 * berth, False, {"cost": ~free[berth]})


def test_a_compiled_environment_has_a_mask_too():
    rows = []
    run = tb.train(CompiledBerths, "max(cost) <= 0", callback=rows.append, **SHORT)
    assert run.verdict.totals["cost"].max() == max(row["max(cost)"] for row in rows) == 0


def test_the_solver_leaves_out_a_masked_shortcut():
    class Fenced(gym.Wrapper):
        """Down is forbidden in the first cell, so the way round is right, down, left."""

        def action_masks(self):
            return [True, self.unwrapped.s != 0, True, True]

        def step(self, action):
            assert self.action_masks()[action]
            cell, _, *rest = self.env.step(action)
            return cell, -1.0, *rest

    def make():
        return gym.make("FrozenLake-v1", desc=["SFF", "GFF"], is_slippery=False)

    solution = tb.solve(lambda: Fenced(make()), horizon=6)
    assert solution.mean_return == -3
    assert tb.evaluate(solution.policy, Fenced(make()), episodes=3, quiet=True).mean_return == -3


def test_a_run_that_began_before_masks_goes_on_without_them(tmp_path):
    class Newer(Lax):
        def action_masks(self):
            return [1, 1, 1, 1]

    assert job_of(Newer, out=tmp_path).problem.observations.mask == 4
    (tmp_path / "config.json").write_text(json.dumps({"format": 2, "algo": "tail-ppo"}))
    assert job_of(Newer, out=tmp_path).problem.observations.mask == 0
