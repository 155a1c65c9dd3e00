"""The parts of tail-sac, each against a plain calculation."""

import itertools
from dataclasses import replace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import norm
from toys import Dice, job_of

from tailbound.envs.actions import Actions
from tailbound.judge.calibrate import Calibration
from tailbound.learn.optimiser import Optimiser
from tailbound.learn.priced import charges
from tailbound.learn.priced.critic import SUPPORT, Critic, two_hot
from tailbound.learn.priced.relabel import Relabeller
from tailbound.learn.priced.replay import Replay, usable
from tailbound.learn.priced.scales import Scales
from tailbound.policy.distributions import Categorical, distribution_for
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Dial, Priced
from tailbound.risk.constraint import totals_of
from tailbound.risk.grammar import parse
from tailbound.risk.totals import RunningTotals
from tailbound.rollout.segment import Episodes, Segment

LIMIT = "cvar(cost, 0.9) <= 3"


def test_a_two_hot_target_is_a_distribution_with_that_mean():
    values = np.float32([[-10, -3.3, -0.01, 0, 0.004, 0.1, 7.7, 10]])
    chances = np.asarray(two_hot(jnp.asarray(values)))[:, 0]
    assert chances.sum(0) == pytest.approx(1) and (chances > 1e-6).sum(0).max() == 2
    assert SUPPORT @ chances == pytest.approx(values[0], abs=1e-5)


def test_curves_learn_a_threshold_on_each_of_many_readings_which_layers_alone_miss():
    x = np.random.default_rng(0).standard_normal((6000, 32), np.float32)
    cost, actions = (x > 2).any(1, keepdims=True).astype(np.float32), np.zeros((6000, 1))
    critic = Critic(distribution_for(Actions.of(gym.spaces.Box(-1, 1), None), squashed=True), 1)
    optimiser, data, steps = Optimiser(0.3, 3), jax.device_put((x, actions, cost)), 400

    def step(carry, index):
        rows = jax.random.randint(jax.random.key(index), (128,), 0, 5000)
        gradient, _ = critic.gradient(carry[0], *(part[rows] for part in data), jnp.ones(128))
        return optimiser.step(gradient, *carry, 0.02 * (1 - index / steps)), None

    @jax.jit
    def unexplained(network):
        first = network, optimiser.init(network)
        (network, _), _ = jax.lax.scan(step, first, jnp.arange(steps))
        errors = critic.values(network, x[5000:], actions[5000:]) - cost[5000:]
        return jnp.mean(errors**2) / cost.var()

    plain = critic.init(32, 16, jax.random.key(0))
    assert unexplained(plain.with_curves(32)) < 0.4 and unexplained(plain) > 0.7


def test_a_critic_of_several_discrete_entries_agrees_with_enumeration():
    critic = Critic(Categorical(Actions.of(gym.spaces.MultiDiscrete([2, 2]), None)), 1)
    network, inputs = critic.init(3, 8, jax.random.key(0)), jnp.float32([[0.3, -1, 2]])
    network = replace(network, output=200 * network.output)

    def logits(network, first, second):
        heads = np.asarray(critic._heads(network, inputs, None), float)[:, :, 0, 0]
        return heads[:, first] + heads[:, 2 + second]

    samples, target = jnp.float32([[0, 1, 1, 0]]), jnp.float32([[0.7]])
    wanted = [[(0, 0), (1, 0)], [(1, 0), (1, 1)]]
    wanted = [[SUPPORT @ softmax(logits(network, *action)) for action in row] for row in wanted]
    options = jax.jit(critic.options)(network, inputs, samples)[0, ..., 0]
    assert options == pytest.approx(np.array(wanted), abs=1e-4)

    def loss(shift):
        moved = replace(network, hidden=(network.hidden[0].at[1, 2].add(shift), network.hidden[1]))
        return -np.asarray(two_hot(target))[:, 0, 0] @ log_softmax(logits(moved, 1, 0))

    gradient, _ = jax.jit(critic.gradient)(network, inputs, samples, target, jnp.ones(1))
    assert gradient.hidden[0][1, 2] == pytest.approx((loss(2e-3) - loss(-2e-3)) / 4e-3, abs=3e-3)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("mean(cost) <= 3", [-2, 0, 1]),
        (LIMIT, [0, 0, 5 / 3]),
        ("max(cost) <= 3", [0, 0, 5 / 3]),
        ("cvar(cost, best=20%) <= 3", [-2, 0, 0]),
        ("prob(cost > 3) <= 0.1", [0, 0, 2.25]),
        ("wang(cost, 0.75) <= 3", [-2 * norm.cdf(0.8416 - 0.75) / 4 / norm.cdf(-0.0916), 0, 5 / 3]),
    ],
)
def test_the_charge_of_each_measure(text, wanted):
    memory, excess = Priced.init((parse(text),), 4), jnp.float32([[-2], [0], [1]])
    assert charges.psi(memory, excess, jnp.ones(1), 0.0)[:, 0] == pytest.approx(wanted, abs=1e-3)


def segment_of(clock, costs, whole):
    """One slot, whose observation is the row's number and whose reward is 1."""
    clock, costs, whole = np.float32(clock), np.float32(costs), np.array(whole, bool)
    spent = np.zeros(len(clock), np.float32)
    for row in range(1, len(clock)):
        spent[row] = (spent[row - 1] + costs[row - 1]) * (clock[row] > 0)
    totals = np.stack([clock, spent], -1)
    after = totals[:-1] + np.stack([np.ones_like(costs), costs], -1)
    before = RunningTotals(clock, totals, np.ones_like(totals))
    rows = np.arange(len(clock), dtype=np.float32)[:, None], before, np.zeros((len(costs), 2))
    segment = Segment(*rows, costs, np.ones_like(costs), after, clock[1:] == 0, whole)
    return jax.tree.map(lambda x: jnp.asarray(x)[:, None], segment)


# A whole episode of four steps, one that is cut after two, and the start of a third.
CLOCK, COSTS = [0, 1, 2, 3, 0, 1, 0, 1, 2, 3], [1, 2, 0, 4, 3, 1, 2, 2, 1]
WHOLE = [False] * 3 + [True] + [False] * 5


@pytest.fixture(scope="module")
def problem():
    return replace(job_of(Dice, LIMIT).problem, slots=1, segment_length=1)


def test_relabelled_targets_are_the_hinge_at_the_drawn_budget(problem):
    replay = Replay.init(problem, 16).extended(segment_of(CLOCK, COSTS, WHOLE))
    memory = replace(Priced.init(problem.constraints, 4), spans=jnp.float32([100]))
    policy = Policy.init(problem.observations, problem.actions, 1, memory, (2,), jax.random.key(0))
    identity = Normaliser(jnp.ones(()), jnp.zeros(6), jnp.float32([10, 1, 1, 1, 1, 1]))
    policy = replace(policy, normaliser=identity)
    relabeller = Relabeller(problem, policy, Scales.init(problem), jnp.ones(1), False, 0.5, 0.5, 2)
    batch = jax.jit(lambda key: relabeller.batch(replay, 200, key))(jax.random.key(0))
    inputs, _, gains, discounts, following, known = map(np.asarray, batch[:6])
    rows, lefts = np.round(10 * inputs[:, 0]).astype(int), -50 * inputs[:, 3]
    assert set(rows) == set(range(7)) and lefts.min() < 0 and lefts.max() > 6
    taken = {0: 2, 1: 2, 2: 2, 3: 1, 4: 1, 5: 0, 6: 2}
    for i, (row, left) in enumerate(zip(rows, lefts, strict=True)):
        spent = np.cumsum([0, *COSTS[row : row + taken[row]]])
        powers, ended = 0.5 ** np.arange(taken[row]), row in (2, 3)
        hinges = np.diff(spent + np.maximum(spent - left, 0)) / 2
        assert gains[i] == pytest.approx([powers.sum(), powers @ hinges], abs=1e-4)
        assert known[i] == (row != 5) and discounts[i, 1] == (0 if ended else 0.5 ** taken[row])
        assert ended or -50 * following[i, 3] == pytest.approx(left - spent[-1], abs=1e-4)


def test_a_full_replay_keeps_the_latest_rows_and_never_joins_its_ends(problem):
    replay, segment = Replay.init(problem, 12), segment_of(CLOCK, COSTS, WHOLE)
    for first in (0, 9):
        replay = replay.extended(segment._replace(inputs=segment.inputs + first))
    rows, slots = replay.places(300, 2, jax.random.key(0))
    pairs = np.asarray(replay.observations[rows, slots, 0]).T
    assert set(map(tuple, pairs)) == {(row, row + 1) for row in range(6, 17)}


def test_a_replay_dealt_to_other_slots_holds_only_transitions_that_happened(problem):
    one = segment_of([0, 1, 2, 3], [1, 1, 1], [False] * 3)
    other = segment_of([3, 4, 5, 6], [1, 1, 1], [False] * 3)._replace(inputs=one.inputs + 10)
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts, 1), one, other)
    old = Replay.init(replace(problem, slots=2), 8).extended(both)
    new = Replay.init(problem, 8).refilled(jax.tree.map(np.asarray, old))
    seen = np.asarray(new.observations[:6, 0, 0])
    runs = jax.tree.map(lambda x: jnp.stack([x[:5, 0], x[1:6, 0]]), new.decisions)
    kept = list(itertools.compress(itertools.pairwise(seen), usable(runs, 1)[0]))
    assert new.written == 6 and kept == [(0, 1), (10, 11)]


def test_only_a_tail_that_is_cut_off_counts_as_light():
    losses, c = norm.ppf(np.arange(0.5, 2000) / 2000), parse(LIMIT)
    assert charges.lightness(c, 7 * losses + 3) == pytest.approx(1, abs=0.02)
    assert charges.lightness(c, np.exp(losses)) == 1
    halved = np.where(losses > 1, 0.5 + losses / 2, losses)
    assert charges.lightness(c, halved) == pytest.approx(0.5 / halved.std(), abs=0.02)


def dialled_policy(constraints):
    spaces = job_of(Dice).problem.observations, Actions.of(gym.spaces.Discrete(2), None)
    return Policy(*spaces, 1, Priced.init(constraints, 4), None, None, jnp.zeros(()))


def calibrated(limit, seed, slope=1.0):
    """The return is minus the log price, and the loss is normal round 10 less `slope` times it."""
    constraints = (parse(f"cvar(cost, 0.9) <= {limit}"),)
    policy, rng = dialled_policy(constraints), np.random.default_rng(seed)

    def play(dialled, _):
        price = float(dialled.memory.dial.log_prices[0])
        totals = np.column_stack([np.full(80, -price), rng.normal(10 - slope * price, 1, 80)])
        return Episodes(totals, np.zeros(2), np.ones(2))

    start = Dial(np.zeros(1), np.array([float(limit)]))
    choice = Calibration(constraints, totals_of(constraints), 1000, []).choose(
        policy, start, play, 8
    )
    return float(choice.policy.memory.dial.log_prices[0]), choice.within_limits


def test_calibration_ends_a_little_inside_the_limit():
    excess = norm.pdf(norm.ppf(0.9)) / 0.1
    slacks = [11 - (10 - calibrated(11, seed)[0] + excess) for seed in range(4)]
    assert all(0.05 < slack < 0.8 for slack in slacks), slacks


def test_calibration_hastens_where_a_price_moves_the_risk_little():
    """With a gain that never grows, the mean is 11.53."""
    excess = norm.pdf(norm.ppf(0.9)) / 0.1
    risks = [10 - 0.2 * calibrated(11.7, seed, slope=0.2)[0] + excess for seed in range(4)]
    assert np.mean(risks) < 11.5, risks


def test_a_tail_that_rests_on_the_limit_steps_back_if_the_verdict_would_doubt_it():
    """The policy spends its budget in whole units, and training has seen steps of 30."""
    constraints = (parse("cvar(cost, 0.9) <= 16"),)
    policy = dialled_policy(constraints)

    def play(dialled, _):
        spent = np.round(float(dialled.memory.dial.budgets[0]))
        return Episodes(np.full((250, 2), spent), np.zeros(2), np.ones(2))

    late = Episodes(np.r_[np.full((200, 2), 16.0), [[16, 45]]], np.zeros(2), np.full(2, 30.0))
    calibration = Calibration(constraints, totals_of(constraints), 5000, [late])
    choice = calibration.choose(policy, Dial(np.zeros(1), np.array([16.0])), play, 8)
    assert choice.validated.totals.max() == 15


def test_calibration_gives_the_least_risk_where_the_limit_is_out_of_reach():
    assert calibrated(2, 0) == (pytest.approx(np.log(8)), False)
