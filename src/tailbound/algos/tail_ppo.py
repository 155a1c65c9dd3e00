"""tail-ppo: our default method."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method, Metrics, multiplier_metrics
from tailbound.errors import require
from tailbound.learn import actor_critic
from tailbound.learn.constraints.multipliers import MOST, OFFSET
from tailbound.learn.constraints.penalty import Penalty, floor_at, is_earned
from tailbound.learn.constraints.window import step_losses
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import ppo
from tailbound.policy.memories import Budget
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import has_hard_limit
from tailbound.rollout.segment import Segment


class State(NamedTuple):
    learner: actor_critic.Learner
    penalties: list[Penalty]


@dataclass(frozen=True)
class TailPPO(Method):
    """A PPO-Lagrangian whose policy knows the time and its totals so far, C.

    Its step cost, ψ(C + c) − ψ(C), is the gradient of the risk measure itself.
    """

    name: ClassVar[str] = "tail-ppo"
    summary: ClassVar[str] = "the default: knows what it has spent, and trains for any constraints"
    two_lanes: ClassVar[bool] = True

    floor: float | None = None
    """The final weight of the plain cost beside ψ. By default it grows with the horizon. A total
    that must be earned, such as a return, has none."""
    warm_up: float | None = None
    """The share of training before any penalty. Try 0 if what is learnt without one is a habit
    that it cannot break, and 0.3 if the policy gives up the task to be safe."""
    first_multiplier: float | None = None
    """Where λ starts, and its ceiling with it. By default 2."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require("floor", self.floor, 0, 1)
        require("warm_up", self.warm_up, 0, 1)
        require("first_multiplier", self.first_multiplier, OFFSET, MOST)

    def filled(self, problem: Problem) -> Self:
        known = self._with_settings(problem)
        hard = has_hard_limit(problem.constraints)
        return replace(
            self,
            floor=problem.preset.floor if self.floor is None and not hard else self.floor,
            warm_up=known.warm_up,
            first_multiplier=known.first_multiplier,
            learning=self.learning.filled(problem),
        )

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        problem = self._with_settings(problem)
        memory = Budget(problem.constraints, problem.horizon)
        return State(
            actor_critic.init(problem, self.learning, memory, len(problem.constraints), key),
            [Penalty.init(problem, constraint) for constraint in problem.constraints],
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
        problem, penalties, costs, pace = self._with_settings(problem), [], [], 1.0
        earned = list(map(is_earned, problem.constraints))
        for i, constraint in enumerate(problem.constraints):
            penalty = state.penalties[i].updated(
                problem, constraint, segment, aims.limits[i], aims.exact[i], progress
            )
            before, after = step_losses(problem, constraint, segment)
            penalties.append(penalty)
            psi = partial(penalty.psi, constraint)
            if earned[i]:
                costs.append(segment.whole * psi(after, 0))
            else:
                floor = floor_at(problem, constraint, self.floor, progress)
                costs.append(psi(after, floor) - psi(before, floor))
            pace = jnp.minimum(pace, penalty.pace(constraint, after))

        multipliers = [penalty.multiplier.value for penalty in penalties]
        learner, estimates = actor_critic.estimate(
            problem, self.learning, state.learner, segment, costs, earned
        )
        advantage = actor_critic.lagrangian(estimates, multipliers)
        learner, metrics = ppo.improve(
            problem, self.learning, learner, segment, estimates, advantage, progress, key, pace
        )
        return State(learner, penalties), metrics | multiplier_metrics(problem, multipliers)

    def policy(self, state: State) -> Policy:
        return state.learner.policy

    def _with_settings(self, problem: Problem) -> Problem:
        given = {"warm_up": self.warm_up, "first_multiplier": self.first_multiplier}
        chosen = {name: value for name, value in given.items() if value is not None}
        return replace(problem, preset=replace(problem.preset, **chosen))
