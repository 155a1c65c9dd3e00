"""RAC: Risk-Aware Constrained RL (Yang, Jin, Tang and Fan, AAMAS 2024), with two repairs."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Metrics, multiplier_metrics
from tailbound.errors import InputError, require
from tailbound.learn import ppo
from tailbound.learn.advantages import discounted_tails
from tailbound.learn.descent import OPTIMISER, descend
from tailbound.learn.penalty import Penalty, floor_at
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.quantiles import (
    QuantileNetwork,
    quantile_huber,
    sampled_returns,
    stratified_levels,
)
from tailbound.learn.settings import Learning, given
from tailbound.learn.window import losses_of, step_losses
from tailbound.policy.backward import CosineCritic
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import QuantileLevel
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment

KAPPA = 0.02


class State(NamedTuple):
    learner: ppo.Learner
    penalty: Penalty
    forward: QuantileNetwork
    optimiser: Any
    """Of the two cost critics."""
    scales: Normaliser
    """Of the cost so far, and of the discounted sum of ψ's increments."""


@dataclass(frozen=True)
class RAC:
    """The policy sees the state and ν, the quantile level of the cost so far, C.

    As in the paper, a backward critic gives ν, and a forward critic U gives the quantiles of the
    cost to come. We depart from it twice. The multiplier follows the risk of finished episodes,
    not equation 4. And the cost advantage is GAE over the potential W = mean over τ of
    ψ(C + U(x, t, C, τ)), not U at the level 1 − ν + τ. Only the critics see t and C.
    """

    name: ClassVar[str] = "rac"
    summary: ClassVar[str] = "sees the quantile level of its cost so far; one constraint on a cost"

    quantiles: int = 8
    """Levels drawn for each state, in both critics."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require("quantiles", self.quantiles, 2, 256, whole=True)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        if len(constraints) != 1 or constraints[0].total.signal == "return":
            raise InputError(
                "rac takes exactly one constraint, on a cost, such as 'cvar(cost, 0.9) <= 25'. "
                "For any others, use tail-ppo."
            )
        return constraints

    def filled(self, problem: Problem) -> Self:
        return replace(self, learning=self.learning.filled(problem))

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        (constraint,), keys = problem.constraints, jax.random.split(key, 3)
        pair = problem.observations.size + distribution_for(problem.actions).size
        memory = QuantileLevel(constraint, CosineCritic.init(pair, self.learning.hidden, keys[0]))
        forward = QuantileNetwork.init(
            ppo.feature_size(problem, memory), given(self.learning.width), keys[1]
        )
        return State(
            ppo.init(problem, self.learning, memory, 0, keys[2]),
            Penalty.init(problem, constraint),
            forward,
            OPTIMISER.init((forward, memory.critic.network)),
            Normaliser.init(2),
        )

    def update(
        self,
        problem: Problem,
        state: State,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[State, Metrics]:
        (constraint,), settings, keys = problem.constraints, self.learning, jax.random.split(key, 4)
        penalty = state.penalty.updated(
            problem, constraint, segment, aims.limits[0], aims.exact[0], progress
        )

        def psi(losses: Array) -> Array:
            return penalty.psi(constraint, losses, floor_at(problem, None, progress))

        before, after = step_losses(problem, constraint, segment)
        sums = discounted_tails(psi(after) - psi(before), segment.ended, given(settings.discount))
        scales = state.scales.updated(jnp.stack([after, sums], axis=-1))
        size = jnp.hypot(scales.mean[0], scales.deviation[0])
        unit = jnp.where(size > 0, size, 1)

        learner, estimates = ppo.estimate(problem, settings, state.learner, segment, [])
        # A slot keeps its levels through the segment, so their noise cancels in W's differences.
        levels = stratified_levels(keys[0], (problem.slots, self.quantiles))
        to_come = unit * state.forward(estimates.features, levels)
        so_far = losses_of(problem, constraint, segment.before.totals)
        potential = psi(so_far[..., None] + to_come).mean(axis=-1)
        rises = jnp.where(segment.ended, psi(after), potential[1:]) - potential[:-1]
        cost_advantage = discounted_tails(rises, segment.ended, settings.trace) * scales.scale[1]
        advantage = estimates.advantages[..., 0] - penalty.multiplier.value * cost_advantage
        learner, metrics = ppo.improve(
            settings, learner, segment, estimates, advantage, progress, keys[1]
        )

        # Targets come from the critic as it was before this update: that is the target network.
        targets = sampled_returns(
            after - before, to_come[1:], segment.ended, settings.trace, keys[2]
        )
        data = (estimates.features[:-1], segment.samples, targets / unit, after[..., None] / unit)
        state = State(learner, penalty, state.forward, state.optimiser, scales)
        state, losses = self._fit_critics(state, data, unit, progress, keys[3])
        return state, metrics | losses | multiplier_metrics(problem, [penalty.multiplier.value])

    def policy(self, state: State) -> Policy:
        return state.learner.policy

    def _fit_critics(
        self, state: State, data: tuple[Array, ...], unit: Array, progress: Array, key: PRNGKeyArray
    ) -> tuple[State, Metrics]:
        """Quantile regression. The backward target is the recorded total, not a bootstrap."""
        policy = state.learner.policy
        assert isinstance(policy.memory, QuantileLevel)

        def loss(critics: tuple[QuantileNetwork, Network], batch: Any, key: PRNGKeyArray) -> Any:
            features, samples, to_come, so_far = batch
            levels, backward = (
                stratified_levels(key, (self.quantiles,)),
                CosineCritic(critics[1], jnp.ones(())),
            )
            curves = backward.curve(features[:, : policy.observations.size], samples)
            losses = {
                "forward_loss": quantile_huber(
                    critics[0](features, levels), levels, to_come, KAPPA
                ),
                "backward_loss": quantile_huber(
                    backward.quantiles(curves, levels), levels, so_far, KAPPA
                ),
            }
            return sum(losses.values()), losses

        (forward, backward), optimiser, losses = descend(
            loss,
            (state.forward, policy.memory.critic.network),
            state.optimiser,
            data,
            rate=ppo.rate(self.learning, progress),
            passes=given(self.learning.passes),
            minibatches=self.learning.minibatches,
            key=key,
        )
        policy = replace(policy, memory=replace(policy.memory, critic=CosineCritic(backward, unit)))
        learner = state.learner._replace(policy=policy)
        return state._replace(learner=learner, forward=forward, optimiser=optimiser), losses
