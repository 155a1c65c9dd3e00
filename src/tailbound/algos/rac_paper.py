"""RAC as printed: Algorithm 1 of Yang, Jin, Tang and Fan (AAMAS 2024)."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.algos.method import Method
from tailbound.errors import require
from tailbound.learn import actor_critic, defaults
from tailbound.learn.constraints.rule import multiplier_metrics
from tailbound.learn.constraints.window import step_losses
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.quantiles import QuantileNetwork, stratified_levels
from tailbound.learn.rac import cost_critics
from tailbound.learn.rac.cost_critics import CostCritics, Critics, Examples
from tailbound.learn.rac.decomposition import state_limit
from tailbound.learn.settings import Learning, fill
from tailbound.learn.steps import ppo
from tailbound.policy.backward import BackwardCritic, pair
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment

BASELINE_ACTIONS = 3


class RacPaperState(NamedTuple):
    learner: actor_critic.Learner
    critics: CostCritics
    targets: tuple[QuantileNetwork, BackwardCritic]
    multiplier: Array


@dataclass(frozen=True)
class RACPaper(Method):
    """With x = (s, ν) and the excess e = I(s, a, ν) − c + U(x, a, 1 − ν + τ) − d/(g(τ)·H),
    the multiplier is λ ← (λ + ω·mean e)⁺ (equation 4), and PPO follows Q − λ·e.

    We subtract a state baseline from both Q and e, let U see the clock, and measure e in typical
    totals. `docs/rac.md` lists every place where the print cannot be followed.
    """

    name: ClassVar[str] = "rac-paper"
    summary: ClassVar[str] = "RAC as its paper prints it, which often does not keep the limit"
    two_lanes: ClassVar[bool] = True

    multiplier_rate: float = 1.0
    """ω, the step of the multiplier in each update."""
    target_rate: float = 0.5
    """How far the target networks move towards the critics in each update."""
    critics: Critics = Critics()
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require("multiplier_rate", self.multiplier_rate, 0, 1000)
        require("target_rate", self.target_rate, 1e-9, 1)

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return cost_critics.one_cost(self.name, constraints)

    def filled(self, problem: Problem) -> Self:
        critics = fill(self.critics, defaults.RAC_PAPER_CRITICS)
        return replace(super().filled(problem), critics=critics)

    def init(self, problem: Problem, key: PRNGKeyArray) -> RacPaperState:
        keys = jax.random.split(key, 3)
        memory = cost_critics.new_memory(problem, self.critics, self.learning, keys[0])
        learner = actor_critic.init(problem, self.learning, memory, 0, keys[1])
        inputs = _state_size(problem) + learner.policy.distribution.size
        critics = CostCritics.init(memory, inputs, self.learning, keys[2])
        return RacPaperState(learner, critics, (critics.forward, memory.critic), jnp.zeros(()))

    def update(
        self,
        problem: Problem,
        state: RacPaperState,
        segment: Segment,
        aims: Aims,
        progress: Array,
        key: PRNGKeyArray,
    ) -> tuple[RacPaperState, Metrics]:
        settings, keys = self.learning, jax.random.split(key, 5)
        learner, estimates = actor_critic.estimate(problem, settings, state.learner, segment, [])
        states = estimates.features[..., : _state_size(problem)]
        drawn = _draw_actions(learner.policy, segment, keys[0])

        critics = state.critics.seeing(step_losses(problem, problem.constraints[0], segment)[1])
        examples = self._examples(problem, state, segment, states, drawn[0], critics.unit, keys[1])
        critics, policy, losses = cost_critics.fit(
            self.critics, settings, critics, learner.policy, examples, progress, keys[2]
        )
        state = state._replace(learner=learner._replace(policy=policy), critics=critics)

        excess, baseline = _excess(problem, state, segment, states, drawn, aims.limits[0], keys[3])
        multiplier = jnp.maximum(state.multiplier + self.multiplier_rate * excess.mean(), 0)
        advantage = estimates.advantages[..., 0] - multiplier * (excess - baseline)
        learner, metrics = ppo.improve(
            problem, settings, state.learner, segment, estimates, advantage, progress, keys[4]
        )

        latest = critics.forward, cost_critics.memory_of(policy).critic
        targets = jax.tree.map(
            lambda old, new: old + self.target_rate * (new - old), state.targets, latest
        )
        metrics |= losses | multiplier_metrics(problem, [multiplier])
        return RacPaperState(learner, critics, targets, multiplier), metrics

    def policy(self, state: RacPaperState) -> Policy:
        return state.learner.policy

    def _examples(
        self,
        problem: Problem,
        state: RacPaperState,
        segment: Segment,
        states: Float[Array, "steps+1 slots state"],
        drawn: Float[Array, "steps+1 slots sample"],
        unit: Array,
        key: PRNGKeyArray,
    ) -> Examples:
        """The forward target is c + U′(x′, a′, τ′), with a′ drawn from the policy."""
        (forward, backward), keys = state.targets, jax.random.split(key)
        before, after = step_losses(problem, problem.constraints[0], segment)
        levels = stratified_levels(keys[0], (problem.slots, self.critics.quantiles))
        later = jnp.where(segment.ended[..., None], 0, forward(pair(states, drawn)[1:], levels))
        pairs = cost_critics.pairs_of(state.learner.policy, segment)
        return Examples(
            pair(states[:-1], segment.samples),
            (after - before)[..., None] + unit * later,
            pairs,
            cost_critics.backward_targets(
                problem, self.critics, backward, pairs, segment, unit, keys[1]
            ),
        )


def _excess(
    problem: Problem,
    state: RacPaperState,
    segment: Segment,
    states: Float[Array, "steps+1 slots state"],
    drawn: Float[Array, "draws steps+1 slots sample"],
    limit: Array,
    key: PRNGKeyArray,
) -> tuple[Array, Array]:
    """e, and a baseline: the same with the recorded cost so far, and with actions drawn anew."""
    (constraint,), policy, unit = problem.constraints, state.learner.policy, state.critics.unit
    nu, backward = segment.inputs[:-1, :, -1], cost_critics.memory_of(policy).critic
    applies, level, threshold = state_limit(
        constraint, limit, nu, jax.random.uniform(key, nu.shape)
    )

    def to_come(samples: Array) -> Array:
        return state.critics.forward(pair(states[:-1], samples), level[..., None])[..., 0]

    before, after = step_losses(problem, constraint, segment)
    curves = backward.curve(cost_critics.pairs_of(policy, segment))
    so_far = backward.quantiles(curves, nu[..., None])[..., 0] - (after - before) / unit
    excess = so_far + to_come(segment.samples) - threshold / unit
    baseline = (before - threshold) / unit + jax.vmap(to_come)(drawn[:, :-1]).mean(axis=0)
    return applies * excess, applies * baseline


def _draw_actions(
    policy: Policy, segment: Segment, key: PRNGKeyArray
) -> Float[Array, "draws steps+1 slots sample"]:
    outputs = policy.outputs(segment.inputs)
    noise = jax.random.normal(key, (BASELINE_ACTIONS, *outputs.shape))
    return policy.distribution.sample(
        jnp.broadcast_to(outputs, noise.shape), noise, policy.temperature
    )


def _state_size(problem: Problem) -> int:
    """The leading features of PPO's critic that U sees: the observation, ν and the clock."""
    return problem.observations.size + 2
