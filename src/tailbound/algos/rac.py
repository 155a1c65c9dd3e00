"""RAC: Risk-Aware Constrained RL (Yang, Jin, Tang and Fan, AAMAS 2024), with two repairs."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.learn import actor_critic, defaults
from tailbound.learn.advantages import discounted_tails
from tailbound.learn.constraints.penalty import Penalty, PenaltyState
from tailbound.learn.constraints.rule import multiplier_metrics
from tailbound.learn.constraints.tail import TailRule
from tailbound.learn.constraints.window import losses_of, step_losses
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.quantiles import sampled_returns, stratified_levels
from tailbound.learn.rac import cost_critics
from tailbound.learn.rac.cost_critics import CostCritics, Critics, Examples
from tailbound.learn.settings import Learning, fill, given
from tailbound.learn.steps import ppo
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment


class RacState(NamedTuple):
    learner: actor_critic.Learner
    critics: CostCritics
    penalty: PenaltyState
    sums: Normaliser
    """It follows the discounted sum of ψ's increments."""


@dataclass(frozen=True)
class RAC(Method):
    """The policy sees the state and ν, the quantile level of the cost so far, C.

    As in the paper, a backward critic gives ν, and a forward critic U gives the quantiles of the
    cost to come. We depart from it twice. The multiplier follows the risk of finished episodes,
    not equation 4. And the cost advantage is GAE over the potential W = mean over τ of
    ψ(C + U(x, t, C, τ)), not U at the level 1 − ν + τ. Only the critics see t and C.
    """

    name: ClassVar[str] = "rac"
    summary: ClassVar[str] = "sees the quantile level of its cost so far; one constraint on a cost"
    two_lanes: ClassVar[bool] = True

    critics: Critics = Critics()
    learning: Learning = Learning()

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return cost_critics.one_cost(self.name, constraints)

    def filled(self, problem: Problem) -> Self:
        return replace(super().filled(problem), critics=fill(self.critics, defaults.RAC_CRITICS))

    def init(self, problem: Problem, key: PRNGKeyArray) -> RacState:
        keys = jax.random.split(key, 3)
        memory = cost_critics.new_memory(problem, self.critics, self.learning, keys[0])
        return RacState(
            actor_critic.init(problem, self.learning, memory, 0, keys[1]),
            CostCritics.init(
                memory, actor_critic.feature_size(problem, memory), self.learning, keys[2]
            ),
            _penalty(problem).init(),
            Normaliser.init(1),
        )

    def update(
        self,
        problem: Problem,
        state: RacState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[RacState, Metrics]:
        (constraint,), settings, keys = problem.constraints, self.learning, jax.random.split(key, 5)
        rule = _penalty(problem)
        penalty = rule.observe(state.penalty, segment, aims.limits[0], aims.exact[0], progress)

        def psi(losses: Array) -> Array:
            return rule.psi(penalty, losses, rule.floor_at(progress))

        before, after = step_losses(problem, constraint, segment)
        tails = discounted_tails(psi(after) - psi(before), segment.ended, given(settings.discount))
        sums, critics = state.sums.updated(tails[..., None]), state.critics.seeing(after)

        learner, estimates = actor_critic.estimate(problem, settings, state.learner, segment, [])
        # A slot keeps its levels through the segment, so their noise cancels in W's differences.
        levels = stratified_levels(keys[0], (problem.slots, self.critics.quantiles))
        to_come = critics.unit * critics.forward(estimates.features, levels)
        so_far = losses_of(problem, constraint, segment.before.totals)
        potential = psi(so_far[..., None] + to_come).mean(axis=-1)
        rises = jnp.where(segment.ended, psi(after), potential[1:]) - potential[:-1]
        cost_advantage = discounted_tails(rises, segment.ended, given(settings.trace)) * sums.scale
        advantage = estimates.advantages[..., 0] - penalty.multiplier.value * cost_advantage

        # Targets come from the critics as they were before this update: the target networks.
        pairs = cost_critics.pairs_of(learner.policy, segment)
        backward = cost_critics.memory_of(learner.policy).critic
        examples = Examples(
            estimates.features[:-1],
            sampled_returns(
                after - before, to_come[1:], segment.ended, given(settings.trace), keys[1]
            ),
            pairs,
            cost_critics.backward_targets(
                problem, self.critics, backward, pairs, segment, critics.unit, keys[2]
            ),
        )
        learner, metrics = ppo.improve(
            problem, settings, learner, segment, estimates, advantage, progress, keys[3]
        )
        critics, policy, losses = cost_critics.fit(
            self.critics, settings, critics, learner.policy, examples, progress, keys[4]
        )
        metrics |= losses | multiplier_metrics(problem, [penalty.multiplier.value])
        return RacState(learner._replace(policy=policy), critics, penalty, sums), metrics

    def policy(self, state: RacState) -> Policy:
        return state.learner.policy


def _penalty(problem: Problem) -> Penalty:
    values = (problem.resolved[name] for name in ("floors", "warm_up", "first_multiplier"))
    return TailRule.of(problem, *values).penalties[0]
