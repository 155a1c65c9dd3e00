"""What the baselines built on SAC share: a replay, and many steps of `sac.step` a segment."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.errors import InputError, require
from tailbound.learn import defaults
from tailbound.learn.actor_critic import new_policy
from tailbound.learn.advantages import discounted_tails
from tailbound.learn.constraints.rule import ConstraintRule, multiplier_metrics
from tailbound.learn.constraints.window import step_losses
from tailbound.learn.off_policy import sac
from tailbound.learn.off_policy.action_values import CostCritic
from tailbound.learn.off_policy.replay_buffer import ReplayBuffer
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import check_warm_start, fill, given
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import Nothing
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.rollout.segment import Segment
from tailbound.sizes import require_memory


class Transition(NamedTuple):
    inputs: Array
    clock: Array
    sample: Array
    streams: Array
    """The reward, then each cost."""
    ended: Array
    following: Array


class OffPolicyState(NamedTuple):
    policy: Policy
    learner: sac.SacLearner
    replay: ReplayBuffer
    sums: Normaliser
    """It follows the discounted sum of each stream."""
    rule: Any = ()


@dataclass(frozen=True, kw_only=True)
class OffPolicy(Method):
    """A stationary policy, whose critics see the clock and stop at any end."""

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
        for name, most in [("updates", 10**9), ("capacity", 10**9), ("batch", 2**16)]:
            require(name, getattr(self, name), 1, most, whole=True)
        require("width", self.width, 1, 4096, whole=True)
        require("learning_rate", self.learning_rate, 1e-9, 10)
        require("discount", self.discount, 0, 0.99999)

    @abstractmethod
    def cost_critic(self) -> type[CostCritic]: ...

    def constraint_rule(self, problem: Problem) -> ConstraintRule:
        """If it gives no multipliers, they follow the critics of the costs."""
        return ConstraintRule(problem)

    def filled(self, problem: Problem) -> Self:
        if problem.actions.mixed:
            raise InputError(
                f"{self.name} takes discrete or continuous actions, not both. Use tail-sac."
            )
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

    def init(self, problem: Problem, key: PRNGKeyArray) -> OffPolicyState:
        costs, width = len(problem.constraints), given(self.width)
        keys, observed = jax.random.split(key, 3 + costs), problem.observations.size
        policy = new_policy(problem, Nothing(), (width, width), keys[0], squashed=True)
        size = distribution_for(problem.actions).size
        inputs, columns = (observed + 1, size)
        inputs, columns = (inputs, columns) if problem.actions.categorical else (inputs + size, 1)
        first, second = (Network.init((inputs, width, width, columns), 0.1, k) for k in keys[1:3])
        tails = [self.cost_critic().init(inputs, width, columns, k) for k in keys[3:]]
        row = Transition(*map(jnp.zeros, (observed, (), size, 1 + costs, (), observed)))
        return OffPolicyState(
            policy,
            sac.SacLearner.init(policy.network, sac.SacCritics((first, second), tails)),
            ReplayBuffer.init(row, given(self.capacity)),
            Normaliser.init(1 + costs),
            self.constraint_rule(problem).init(),
        )

    def update(
        self,
        problem: Problem,
        state: OffPolicyState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[OffPolicyState, Metrics]:
        rows = _transitions(problem, segment)
        tails = discounted_tails(rows.streams, segment.ended[..., None], given(self.discount))
        recency = problem.resolved["recency"]
        normaliser = state.policy.normaliser.updated(segment.inputs, recency)
        policy = replace(state.policy, normaliser=normaliser)
        replay = state.replay.extended(rows, segment.whole | ~segment.ended)
        rule, sums = self.constraint_rule(problem), state.sums.updated(tails, recency)
        observed = rule.observe(state.rule, segment, aims, progress)
        state = OffPolicyState(policy, state.learner, replay, sums, observed)
        distribution: Any = policy.distribution
        shares = [c.tail_share for c in problem.constraints]
        rate = self.learning_rate * (1 - progress)

        def step(learner: sac.SacLearner, key: PRNGKeyArray) -> tuple[sac.SacLearner, Metrics]:
            keys = jax.random.split(key, 3)
            batch = self._batch(problem, state, aims, replay.places((self.batch,), keys[0]))
            batch = batch._replace(multipliers=rule.multipliers(observed))
            noise = jax.random.normal(keys[1], (2, self.batch, distribution.size))
            return sac.step(learner, distribution, shares, batch, noise, rate, progress, keys[2])

        keys = jax.random.split(key, math.ceil(given(self.updates) / problem.iterations))
        learner, metrics = jax.lax.scan(step, state.learner, keys)
        metrics = jax.tree.map(lambda values: values.mean(axis=0), metrics)
        metrics |= multiplier_metrics(problem, list(metrics.pop("multipliers")))
        return state._replace(
            policy=replace(policy, network=learner.actor), learner=learner
        ), metrics

    def policy(self, state: OffPolicyState) -> Policy:
        return state.policy

    def _batch(
        self, problem: Problem, state: OffPolicyState, aims: Aims, places: Array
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
