"""Episodes that do not follow from their seeds never stand behind a "met" that they cannot bear."""

import threading
from functools import partial
from itertools import islice
from unittest import mock

import gymnasium as gym
import hidden_state
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from toys import Dice, Ledge, random_policy

import tailbound as tb
from tailbound.envs.host.scripts import Script
from tailbound.policy.memories import Nothing
from tailbound.risk.order import differ, shows_order
from tailbound.rollout import fair_samples
from tailbound.rollout.seeds import Purpose, Seeds

POLICY = random_policy(Dice(), Nothing())
LIMIT = "cvar(cost, 0.9) <= 4"


def judged(env, limit=LIMIT, agent=POLICY, **options):
    return tb.evaluate(agent, env, limit, quiet=True, **{"episodes": 400} | options)


class Trip(Dice):
    """One step, which costs under 1, and whatever `extra` adds."""

    trips = 0

    def reset(self, *, seed=None, options=None):
        self.trips, self.number = self.trips + 1, seed or 0
        return super().reset(seed=seed)

    def step(self, action):
        return np.float32([0]), 1.0, True, False, {"cost": self.draw() + self.extra()}

    def extra(self):
        return 0


class Rows(Trip):
    """The first 2,000 of its rows are harmless, and differ far less than the seed's noise."""

    def extra(self):
        return 1e-6 * self.trips + 50 * (self.trips > 2000)


class Shuffled(Trip):
    def extra(self):
        return self.trips * 7919 % 1000 / 1000 + 50 * (self.trips > 2000)


class Harder(Trip):
    def extra(self):
        return 9 * (self.trips > 300)


class Patient(Trip):
    harm = 9

    def __init__(self):
        super().__init__()
        self.frail = np.random.default_rng().random() < 0.3

    def extra(self):
        return self.harm * self.frail


class Mild(Patient):
    harm = 1


class Centred(gym.ObservationWrapper):
    """A normaliser that is not Gymnasium's."""

    count = mean = 0

    def observation(self, observation):
        self.count += 1
        self.mean += (observation - self.mean) / self.count
        return observation - self.mean


class Locked(Trip):
    def __init__(self, generator):
        super().__init__(generator)
        self.lock = threading.Lock()


@pytest.mark.parametrize("modulus", [2, 3, 4, 8, 12, 365, 1024])
@pytest.mark.parametrize("purpose", Purpose)
def test_seeds_fill_every_residue_and_show_no_order(purpose, modulus):
    residues = np.fromiter(islice(Seeds(3, purpose).resets(), 20_000), int) % modulus
    assert stats.chisquare(np.bincount(residues, minlength=modulus)).pvalue > 1e-4
    assert not shows_order(residues[:2000].astype(float))


@pytest.mark.parametrize("agent", [POLICY, lambda observation: 0], ids=["ours", "function"])
@pytest.mark.parametrize(
    ("env", "status", "told"),
    [
        (Rows, "undecided", "no fair sample"),
        (Shuffled, "undecided", "no fair sample"),
        (lambda: Centred(Dice()), "undecided", "no fair sample"),
        (Centred(Locked("seeded")), "undecided", "no fair sample"),
        (Harder, "violated", "from one long-lived instance"),
        (Patient, "violated", "does not follow from its seed"),
        (lambda: gym.wrappers.NormalizeObservation(Dice()), "undecided", "neither saved nor"),
    ],
)
def test_an_unfair_sample_is_not_met_and_the_verdict_says_why(env, status, told, agent):
    verdict = judged(env, LIMIT if status == "violated" else "mean(cost) <= 9", agent)
    assert verdict.status == status and told in str(verdict)


def test_without_the_replay_those_would_be_met(monkeypatch):
    monkeypatch.setattr(fair_samples, "_repeats", lambda *_: True)
    assert judged(Rows).status == judged(Shuffled).status == "met"


@pytest.mark.parametrize(
    "env",
    [
        Trip,
        Mild,
        partial(Trip, "entropy"),
        partial(Trip, "constant"),
        partial(Trip, "numpy"),
        Trip("entropy"),
        Locked("entropy"),
        Locked("seeded"),
    ],
)
def test_a_counter_fresh_noise_and_a_harmless_draw_are_met(env):
    assert judged(env).status == "met"


def test_a_rule_that_draws_its_own_numbers_does_not_put_the_environment_in_doubt():
    rng = np.random.default_rng()
    assert judged(Dice, "mean(cost) <= 9", lambda _: int(rng.integers(2))).notes == ()


def test_new_instances_replay_short_episodes_too_when_they_are_slow_to_make():
    scripts, anew = [Script(0, [], [[0, 0]] * length) for length in range(1, 61)], []
    vec_env = mock.Mock(processes=1, seconds_to_make=9.0)
    vec_env.reproduces = lambda some, _, new, __: anew.extend(some * new) or True
    env_info, played = mock.Mock(signals=["return"], seconds_per_step=0), mock.Mock(steps=0)
    played.scripts = scripts
    assert fair_samples._repeats(env_info, vec_env, played)
    assert sorted(len(script.rows) for script in anew) == list(range(1, 21))


def test_a_seeded_environment_pays_a_tenth_more_episodes():
    steps = []

    class Counted(Dice):
        def step(self, action):
            steps.append(1)
            return super().step(action)

    judged(Counted, episodes=1000)
    few, _ = len(steps), steps.clear()
    judged(Counted, episodes=2000)
    assert 4400 - 20 <= len(steps) - few <= 4400 + 20


def test_what_only_the_instances_of_training_have_come_to_counts():
    class Worn(Trip):
        def extra(self):
            return 9 * (self.trips > 1000)

    run = tb.train(Worn, LIMIT, steps=4096, num_envs=2, episodes=200, quiet=True)
    assert run.verdict.status == "violated"
    assert judged(Worn, episodes=200).status == "met"


def test_a_count_that_no_attribute_shows_is_reached_by_resets(monkeypatch):
    class Hidden(Trip):
        def __init__(self):
            super().__init__()
            self.costs = (9 * (trip > 300) for trip in range(10**9))

        def reset(self, **options):
            self.cost = next(self.costs)
            return Dice.reset(self, **options)

        def extra(self):
            return self.cost

    monkeypatch.setattr(fair_samples, "CALLS_TO_SPARE", 1)  # so that eight play
    monkeypatch.setattr(fair_samples, "SPARE_SECONDS", 60)
    assert judged(Hidden).status == "violated"
    monkeypatch.setattr(fair_samples, "_age", lambda *_: None)
    assert judged(Hidden).status == "met"


def test_copies_in_other_processes_do_not_hide_a_count_of_episodes(monkeypatch):
    monkeypatch.setattr(fair_samples, "SECONDS_IN_A_SHARE", 0)
    monkeypatch.setattr(fair_samples, "SPARE_SECONDS", 60)
    assert judged(Harder, workers=2).status == "violated"


@pytest.mark.slow
def test_generated_environments_are_judged_wrongly_about_once_in_twenty_at_most():
    def met(kinds, factor):
        cases = (hidden_state.Case.drawn(seed, kinds)._replace(length=3) for seed in range(8))
        return sum(hidden_state.status(case, factor, i) == "met" for i, case in enumerate(cases))

    assert met(hidden_state.FAULTS, 1 / 1.2) <= 1
    assert met(hidden_state.HARMLESS, 3) >= 7


@pytest.mark.parametrize("n", [50, 1000, 9001])
def test_the_tests_of_order_find_it_and_accuse_no_fair_sample(n):
    rng = np.random.default_rng(n)
    noise, time = rng.normal(size=n), np.linspace(0, 1, n)
    assert shows_order(noise + 4 * time) and shows_order(noise.cumsum())
    assert differ(noise + 3, rng.normal(size=n)) and differ(noise, np.zeros(n))
    for draw in (rng.standard_cauchy, lambda n: 1.0 * (rng.random(n) < 0.004), np.zeros):
        assert not any(shows_order(draw(n)) or differ(draw(n), draw(n)) for _ in range(5))


class DrawnLedge(Ledge):
    def __init__(self):
        self.edge = jnp.asarray(np.random.default_rng().random(1))

    def reset(self, key):
        return self.edge


class TracedLedge(Ledge):
    def reset(self, key):
        return jnp.full(1, np.random.default_rng().random())


@pytest.mark.parametrize("env", [DrawnLedge, TracedLedge()])
def test_a_compiled_environment_that_draws_without_its_key_is_refused(env):
    with pytest.raises(tb.InputError, match="one draw"):
        tb.check(env, episodes=1)
    assert tb.check(DrawnLedge(), episodes=1).compiled  # an object is the draw that was meant
