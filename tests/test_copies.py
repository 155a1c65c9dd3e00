"""Environments that are awkward to copy, or that do not follow their seeds."""

import random
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from toys import QUICK, Dice, random_policy

import tailbound as tb
from tailbound.policy.memories import Nothing

POLICY = random_policy(Dice(), Nothing())
LIMIT = "mean(cost) <= 9"


def costs(env, **options):
    return tb.evaluate(POLICY, env, LIMIT, episodes=64, quiet=True, **options).totals["cost"]


class OneClock(Dice):
    """All copies keep their time in one place, as with a physics engine's default client."""

    clock = [0]  # noqa: RUF012
    t = property(lambda self: self.clock[0], lambda self, t: self.clock.__setitem__(0, t))


class RarelyDraws(Dice):
    """Its constant stream serves an event that no short trial meets."""

    def __init__(self):
        super().__init__()
        self.accidents = np.random.default_rng(0)


class Locked(Dice):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Rebuilt(Dice, gym.utils.EzPickle):
    def __init__(self):
        Dice.__init__(self)
        gym.utils.EzPickle.__init__(self)
        self.rare_fine = 1

    __getstate__ = gym.utils.EzPickle.__getstate__


@pytest.mark.parametrize(
    ("env", "kind"),
    [
        (Dice, "seeded"),
        (partial(Dice, "numpy"), "seeded"),
        (partial(Dice, "python"), "seeded"),
        (partial(Dice, "entropy"), "unseeded"),
        (partial(Dice, "constant"), "lockstep"),
        (Dice("entropy"), "lockstep"),
        (RarelyDraws, "unseeded"),
        (OneClock, "shared"),
        (partial(OneClock, "entropy"), "unseeded"),
        (Locked(), "only"),
        (Rebuilt(), "seeded"),
    ],
)
def test_no_episode_of_a_verdict_repeats_another(env, kind):
    assert tb.check(env, episodes=1).seeds == kind
    found = costs(env)
    assert len(set(found)) == 64
    assert 2 < found.mean() < 4 and found.max() <= 8  # four steps each


@pytest.mark.parametrize("generator", ["numpy", "python"])
def test_global_generators_follow_the_seed_and_are_left_as_they_were(generator):
    np.random.seed(7)
    random.seed(7)
    first = costs(partial(Dice, generator))
    assert np.random.random() == np.random.RandomState(7).random()
    assert random.random() == random.Random(7).random()
    np.testing.assert_array_equal(first, costs(partial(Dice, generator)))


@pytest.mark.parametrize(("body", "kind"), [("rng.random()", "unseeded"), ("1", "seeded")])
def test_a_scripts_generator_counts_only_if_its_environment_uses_it(body, kind):
    script = {"__name__": "__main__", "Dice": Dice, "rng": np.random.default_rng(0)}
    exec(f"class Mine(Dice):\n    def accident(self):\n        return {body}", script)
    assert tb.check(script["Mine"], episodes=1).seeds == kind


def test_a_factory_that_gives_one_object_is_treated_as_that_object():
    env = Dice()
    np.testing.assert_array_equal(costs(lambda: env), costs(Dice))
    assert not env.closed


def test_a_change_that_copying_would_lose_is_kept():
    env = Rebuilt()
    env.scale = 100
    np.testing.assert_allclose(costs(env), 100 * costs(Dice))
    env = Rebuilt()
    env.rare_fine = 100
    assert tb.check(env, episodes=1).seeds == "only"


def test_an_object_that_cannot_be_copied_trains_in_one_slot_and_stays_open(capsys):
    env = Locked()
    with pytest.raises(tb.InputError, match="num_envs can only be 1"):
        tb.train(env, LIMIT, num_envs=4)
    with pytest.raises(tb.InputError, match="disturb each other"):
        tb.train(OneClock, LIMIT, num_envs=4)
    run = tb.train(env, LIMIT, **QUICK | {"quiet": False, "steps": 1024})
    assert (run.verdict.status, run.config["plan"]["slots"], env.closed) == ("met", 1, False)
    assert "using one copy, as Locked cannot be copied" in capsys.readouterr().err
