"""What every policy-gradient method shares: a policy, a critic, and advantages.

The reward and each cost is a *stream* with its own output of one critic, and is divided by the
running deviation of its discounted sum. So advantages have no units, and neither has a multiplier.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.hardware.chunks import in_chunks
from tailbound.learn.advantages import discounted_tails, gae
from tailbound.learn.exploration import discrete_temperature, next_deviation, share_of_most
from tailbound.learn.optimiser import Metrics, OptimiserState
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning, check_warm_start, given
from tailbound.policy.memories import Budget, Memory
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Priced
from tailbound.policy.transfer import inherited
from tailbound.risk.totals import RunningTotals
from tailbound.rollout.segment import Segment


class Learner(NamedTuple):
    policy: Policy
    critic: Network
    actor_optimiser: OptimiserState
    critic_optimiser: OptimiserState
    context: Normaliser
    sums: Normaliser
    """It follows the discounted sum of each stream."""


class Estimates(NamedTuple):
    features: Float[Array, "steps+1 slots features"]
    """The critic's inputs: the policy's, normalised, then the context."""
    advantages: Float[Array, "steps slots streams"]
    targets: Float[Array, "steps slots streams"]


class Batch(NamedTuple):
    """All that a `PolicyStep` learns from."""

    problem: Problem
    settings: Learning
    segment: Segment
    estimates: Estimates
    advantage: Float[Array, "steps slots"]
    """The Lagrangian's. A step may instead weigh those of `estimates` by `multipliers` itself."""
    progress: Array
    pace: Array | float = 1.0
    """A factor for the rates of the actor and of its normaliser."""
    multipliers: Sequence[Array] = ()
    noise_is_margin: Array | None = None
    """While it is true, only the costs may take the action noise under `last_noise`."""
    excesses: Sequence[Array] = ()
    """How far this step is to lower the mean of each total, for one that needs no multiplier."""

    @property
    def standardised(self) -> Float[Array, "steps slots"]:
        return (self.advantage - self.advantage.mean()) / (self.advantage.std() + 1e-8)

    @property
    def of_costs(self) -> Float[Array, "steps slots"]:
        """The part of `standardised` that is not the objective's."""
        each = self.estimates.advantages
        part = self.advantage - (-each[..., -1] if self.problem.has_objective else each[..., 0])
        return (part - part.mean()) / (self.advantage.std() + 1e-8)

    @property
    def barrier(self) -> Array:
        return given(self.settings.barrier) * (1 - self.progress) ** 2


PolicyStep = Callable[[Learner, Batch, PRNGKeyArray], tuple[Learner, Metrics]]
Fitted = tuple[Network, OptimiserState, Metrics]


def init(
    problem: Problem, settings: Learning, memory: Memory, costs: int, key: PRNGKeyArray
) -> Learner:
    actor_key, critic_key = jax.random.split(key)
    policy = new_policy(problem, memory, settings.policy_hidden, actor_key)
    if not policy.actions.categorical:
        policy = replace(policy, temperature=jnp.float32(given(settings.first_noise)))
    context = Normaliser.init(_context_size(problem, memory))
    sizes = feature_size(problem, memory), *settings.hidden, 1 + costs
    encoders = problem.senses.encoders(problem.observations, problem.fading, critic_key)
    critic = Network.init(sizes, 0.1, critic_key, encoders)
    for_actor, for_critic = map(settings.optimiser.init, (policy.network, critic))
    return Learner(policy, critic, for_actor, for_critic, context, Normaliser.init(1 + costs))


def new_policy(
    problem: Problem,
    memory: Memory,
    hidden: tuple[int, ...],
    key: PRNGKeyArray,
    squashed: bool = False,
) -> Policy:
    """A policy for the problem's spaces, with the weights of its parent if it has one."""
    check_warm_start(problem, hidden, squashed, normed=isinstance(memory, Priced))
    spaces = problem.observations, problem.actions
    policy = Policy.init(*spaces, problem.repeat, memory, hidden, key, squashed, problem.senses)
    return policy if problem.parent is None else inherited(policy, problem.parent)


def feature_size(problem: Problem, memory: Memory) -> int:
    return problem.sensed + memory.size + _context_size(problem, memory)


def estimate(
    problem: Problem,
    settings: Learning,
    learner: Learner,
    segment: Segment,
    costs: list[Array],
    undiscounted: Sequence[bool] = (),
) -> tuple[Learner, Estimates]:
    """Advantages and value targets of the reward, then of each cost."""
    discount, ended = given(settings.discount), segment.ended[..., None]
    recency = given(settings.recency)
    if any(undiscounted):
        discount = np.where([False, *undiscounted], 1, discount)
    streams = jnp.stack([segment.rewards, *costs], axis=-1)
    sums = learner.sums.updated(discounted_tails(streams, ended, discount), recency)
    context = _context(problem, learner.policy.memory, segment.before)
    features = jnp.concatenate(
        [learner.policy.normaliser(segment.inputs), learner.context(context)], axis=-1
    )
    values = in_chunks(learner.critic, features)
    advantages = gae(streams * sums.scale, values, ended, discount, given(settings.trace))
    learner = learner._replace(sums=sums, context=learner.context.updated(context, recency))
    return learner, Estimates(features, advantages, advantages + values[:-1])


def lagrangian(
    estimates: Estimates, multipliers: list[Array], rewarded: bool = True
) -> Float[Array, "steps slots"]:
    """A_reward − Σ λ·A_cost. It is not `rewarded` where one of the costs is the objective."""
    return estimates.advantages @ jnp.array([float(rewarded), *(-value for value in multipliers)])


def value_loss(critic: Network, features: Array, targets: Array) -> Array:
    return jnp.mean((critic.for_loss(features) - targets) ** 2) / 2


def fit_critic(learner: Learner, batch: Batch, key: PRNGKeyArray) -> Fitted:
    def loss(critic: Network, rows: Any, _: PRNGKeyArray) -> tuple[Array, Metrics]:
        value = value_loss(critic, *rows)
        return value, {"value_loss": value}

    settings, data = batch.settings, (batch.estimates.features, batch.estimates.targets)
    return settings.optimiser.fit(
        loss, learner.critic, learner.critic_optimiser, data, rate(settings, batch.progress), key
    )


def advanced(
    learner: Learner, batch: Batch, actor: Fitted, critic: Fitted
) -> tuple[Learner, Metrics]:
    """Take in both new networks, move the temperature, and add the segment to the normaliser."""
    problem, settings, segment = batch.problem, batch.settings, batch.segment
    policy, metrics = learner.policy, actor[2] | critic[2]
    if policy.actions.categorical:
        temperature = discrete_temperature(problem, batch.progress)
    else:
        temperature = metrics["noise"] = _next_noise(policy.temperature, batch)
    normaliser = policy.normaliser.updated(segment.inputs, given(settings.recency))
    # The normaliser moves the policy too, and a slowed actor could not make up for that.
    # The square of the pace is about the reward's share of a step, which is what would undo it.
    normaliser = policy.normaliser.towards(normaliser, batch.pace**2)
    policy = replace(policy, network=actor[0], normaliser=normaliser, temperature=temperature)
    return Learner(policy, critic[0], actor[1], critic[1], learner.context, learner.sums), metrics


def actor_rate(policy: Policy, batch: Batch, stride: float = 1.0) -> Array:
    """The same step of the mean is larger for a quieter policy, so the rate falls with noise."""
    usual = stride * batch.pace * rate(batch.settings, batch.progress)
    if policy.actions.categorical:
        return usual
    return usual * share_of_most(batch.problem, batch.settings, policy.temperature, batch.progress)


def rate(settings: Learning, progress: Array) -> Array:
    return given(settings.learning_rate) * (1 - progress)


def _next_noise(noise: Array, batch: Batch) -> Array:
    """Learning stalls once breaches are rare, but a verdict would still find one. Noise makes them
    more common, so a policy that avoids them with it has room to spare without it."""
    moved = partial(
        next_deviation, batch.problem, batch.settings, noise, batch.segment.log_probabilities
    )
    usual = moved(batch.standardised, batch.progress)
    if batch.noise_is_margin is None:
        return usual
    least = jnp.minimum(moved(batch.of_costs, batch.progress), given(batch.settings.last_noise))
    return jnp.maximum(usual, batch.noise_is_margin * least)


def _context_size(problem: Problem, memory: Memory) -> int:
    return 0 if isinstance(memory, Budget) else Budget(problem.constraints, problem.horizon).size


def _context(problem: Problem, memory: Memory, before: RunningTotals) -> Array:
    """The time and the totals so far, for the critic of a policy that does not see them."""
    columns = jnp.array([problem.column(constraint) for constraint in problem.constraints], int)
    so_far = before._replace(totals=before.totals[..., columns])
    known = Budget(problem.constraints, problem.horizon).recall(so_far, jnp.zeros(0))
    return known[..., : _context_size(problem, memory)]
