"""WCSAC: Worst-Case Soft Actor-Critic (Yang, Simão, Tindemans and Spaan, 2021 and 2023)."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.errors import InputError, require
from tailbound.learn import defaults
from tailbound.learn.actor_critic import new_policy
from tailbound.learn.advantages import discounted_tails
from tailbound.learn.constraints.rule import multiplier_metrics
from tailbound.learn.constraints.window import step_losses
from tailbound.learn.off_policy import sac
from tailbound.learn.off_policy.action_values import COST_CRITICS
from tailbound.learn.off_policy.replay_buffer import ReplayBuffer
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import check_warm_start, fill, given
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import Nothing
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import CVaR, Mean, Worst
from tailbound.rollout.segment import Segment
from tailbound.sizes import require_memory

THINNEST_TAIL = 0.01


class Transition(NamedTuple):
    inputs: Array
    clock: Array
    sample: Array
    streams: Array
    """The reward, then each cost."""
    ended: Array
    following: Array


class WcsacState(NamedTuple):
    policy: Policy
    learner: sac.SacLearner
    replay: ReplayBuffer
    sums: Normaliser
    """It follows the discounted sum of each stream."""


@dataclass(frozen=True)
class WCSAC(Method):
    """SAC, with the CVaR of the discounted cost to come held under d·(1 − γ^(T − t))/((1 − γ)·T).

    That limit assumes that cost is spread evenly, so it only approximates the one on the episode.
    The paper has t = 0 throughout, and episodes that never end. Our critics see the clock, and
    stop at any end. The policy is stationary.
    """

    name: ClassVar[str] = "wcsac"
    summary: ClassVar[str] = "an off-policy baseline that limits the CVaR of the discounted cost"

    critic: Literal["gaussian", "iqn"] = "gaussian"
    """How the cost to come is modelled: by its mean and variance, or by its quantiles."""
    updates: int | None = None
    """Gradient steps in all. By default one for every four decisions, and at most 200,000."""
    batch: int = 256
    """Transitions in each gradient step."""
    capacity: int | None = None
    """Transitions kept. By default a million, or as many as fit in 64 MB."""
    width: int | None = None
    """Units in each of the two hidden layers."""
    learning_rate: float = 0.002
    """The rate at the start; it falls linearly to 0."""
    discount: float | None = None
    """γ, per decision. By default 0.99 a step."""

    def __post_init__(self) -> None:
        if self.critic not in tuple(COST_CRITICS):
            raise InputError(f"critic must be 'gaussian' or 'iqn', not {self.critic!r}.")
        for name, most in [("updates", 10**9), ("capacity", 10**9), ("batch", 2**16)]:
            require(name, getattr(self, name), 1, most, whole=True)
        require("width", self.width, 1, 4096, whole=True)
        require("learning_rate", self.learning_rate, 1e-9, 10)
        require("discount", self.discount, 0, 0.99999)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return tuple(dict.fromkeys(map(_as_cvar, constraints)))

    def filled(self, problem: Problem) -> Self:
        if problem.actions.mixed:
            raise InputError("wcsac takes discrete or continuous actions, not both. Use tail-sac.")
        values = {
            "width": problem.resolved["width"],
            "discount": problem.resolved["replay_discount"],
            "capacity": defaults.replay_capacity(problem),
            "updates": defaults.sac_updates(problem),
        }
        filled = fill(self, values)
        width, capacity = given(filled.width), given(filled.capacity)
        check_warm_start(problem, (width, width), squashed=True)
        row = problem.observations.size + distribution_for(problem.actions).size + 8
        needed = 24 * (capacity + 8 * self.batch) * row
        require_memory(needed, f"A replay of {capacity:,} transitions", "Lower capacity or batch.")
        return filled

    def init(self, problem: Problem, key: PRNGKeyArray) -> WcsacState:
        costs, width = len(problem.constraints), given(self.width)
        keys, observed = jax.random.split(key, 3 + costs), problem.observations.size
        policy = new_policy(problem, Nothing(), (width, width), keys[0], squashed=True)
        size = distribution_for(problem.actions).size
        inputs, columns = (observed + 1, size)
        inputs, columns = (inputs, columns) if problem.actions.categorical else (inputs + size, 1)
        first, second = (Network.init((inputs, width, width, columns), 0.1, k) for k in keys[1:3])
        tails = [COST_CRITICS[self.critic].init(inputs, width, columns, k) for k in keys[3:]]
        row = Transition(*map(jnp.zeros, (observed, (), size, 1 + costs, (), observed)))
        return WcsacState(
            policy,
            sac.SacLearner.init(policy.network, sac.SacCritics((first, second), tails)),
            ReplayBuffer.init(row, given(self.capacity)),
            Normaliser.init(1 + costs),
        )

    def update(
        self,
        problem: Problem,
        state: WcsacState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[WcsacState, Metrics]:
        rows = _transitions(problem, segment)
        tails = discounted_tails(rows.streams, segment.ended[..., None], given(self.discount))
        recency = problem.resolved["recency"]
        normaliser = state.policy.normaliser.updated(segment.inputs, recency)
        policy = replace(state.policy, normaliser=normaliser)
        replay = state.replay.extended(rows, segment.whole | ~segment.ended)
        state = WcsacState(policy, state.learner, replay, state.sums.updated(tails, recency))
        distribution: Any = policy.distribution
        shares = [c.tail_share for c in problem.constraints]
        rate = self.learning_rate * (1 - progress)

        def step(learner: sac.SacLearner, key: PRNGKeyArray) -> tuple[sac.SacLearner, Metrics]:
            keys = jax.random.split(key, 3)
            batch = self._batch(problem, state, aims, replay.places((self.batch,), keys[0]))
            noise = jax.random.normal(keys[1], (2, self.batch, distribution.size))
            return sac.step(learner, distribution, shares, batch, noise, rate, progress, keys[2])

        keys = jax.random.split(key, math.ceil(given(self.updates) / problem.iterations))
        learner, metrics = jax.lax.scan(step, state.learner, keys)
        metrics = jax.tree.map(lambda values: values.mean(axis=0), metrics)
        metrics |= multiplier_metrics(problem, list(metrics.pop("multipliers")))
        return state._replace(
            policy=replace(policy, network=learner.actor), learner=learner
        ), metrics

    def policy(self, state: WcsacState) -> Policy:
        return state.policy

    def _batch(
        self, problem: Problem, state: WcsacState, aims: Aims, places: Array
    ) -> sac.ReplayBatch:
        rows: Transition = state.replay.at(places)
        discount, scale = given(self.discount), state.sums.scale
        left = problem.decisions - rows.clock / problem.repeat
        left = jnp.maximum(left, 1) if problem.bounded else jnp.full_like(left, problem.decisions)
        share = (1 - discount**left) / ((1 - discount) * problem.decisions)

        def features(inputs: Array, clock: Array) -> Array:
            time = jnp.minimum(clock / problem.horizon, 1) * 2 - 1
            return jnp.column_stack([state.policy.normaliser(inputs), time])

        return sac.ReplayBatch(
            features(rows.inputs, rows.clock),
            rows.sample,
            rows.streams[:, 0] * scale[0],
            rows.streams[:, 1:] * scale[1:],
            # A cost that has never varied has no scale, and its critic learns 0.
            share[:, None] * aims.limits * jnp.where(scale[1:] > 0, scale[1:], 1),
            discount * (1 - rows.ended),
            features(rows.following, rows.clock + problem.repeat),
        )


def _transitions(problem: Problem, segment: Segment) -> Transition:
    losses = (step_losses(problem, constraint, segment) for constraint in problem.constraints)
    return Transition(
        segment.inputs[:-1],
        segment.before.steps[:-1],
        segment.samples,
        jnp.stack([segment.rewards, *(after - before for before, after in losses)], axis=-1),
        segment.ended.astype(jnp.float32),
        segment.inputs[1:],
    )


def _as_cvar(constraint: Constraint) -> Constraint:
    """The nearest CVaR. That of the worst p is stricter than a limit of p on the chance."""
    measure, limit = constraint.measure, constraint.level
    if constraint.total.kind == "any":
        return replace(constraint, measure=Mean(), limit=constraint.allowed)
    if constraint.counts_episodes or isinstance(measure, Worst):
        share = constraint.allowed if constraint.counts_episodes else 0
        measure = CVaR(max(share, THINNEST_TAIL))
    return replace(
        constraint, measure=measure if isinstance(measure, CVaR) else Mean(), limit=limit
    )
