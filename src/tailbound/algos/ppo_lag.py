"""PPO-Lagrangian: the usual method, which can limit only a mean."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

from jaxtyping import Array, PRNGKeyArray

from tailbound.algos.method import Method, Metrics, multiplier_metrics
from tailbound.errors import InputError, require
from tailbound.learn import actor_critic
from tailbound.learn.constraints.multipliers import Gains, PidMultiplier, relative_error
from tailbound.learn.constraints.window import Window, step_losses
from tailbound.learn.problem import Aims, Problem
from tailbound.learn.settings import Learning
from tailbound.learn.steps import ppo
from tailbound.policy.memories import Nothing
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import Mean
from tailbound.rollout.segment import Segment

GAINS = {"plain": Gains(0.0, 0.05, 0.0), "pid": Gains(0.5, 0.05, 0.25)}


class State(NamedTuple):
    learner: actor_critic.Learner
    windows: list[Window]
    multipliers: list[PidMultiplier]


@dataclass(frozen=True)
class PPOLag(Method):
    """A stationary policy on A_reward − λ·A_cost (Ray et al., 2019; Stooke et al., 2020).

    Given any other measure, it holds the mean to the same limit.
    """

    name: ClassVar[str] = "ppo-lag"
    summary: ClassVar[str] = "a baseline that limits only the mean, with a plain or PID multiplier"
    two_lanes: ClassVar[bool] = True

    multiplier: Literal["plain", "pid"] = "plain"
    """Gradient ascent on λ, or a PID controller."""
    margin: float | None = None
    """Hold the mean this share of the limit inside it, in the hope that the tail then passes."""
    learning: Learning = Learning()

    def __post_init__(self) -> None:
        require("margin", self.margin, 0, 1)
        if self.multiplier not in tuple(GAINS):
            raise InputError(f"multiplier must be 'plain' or 'pid', not {self.multiplier!r}.")

    def trains_for(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        means = (_tightened(_on_the_mean(c), self.margin or 0) for c in constraints)
        return tuple(dict.fromkeys(means))

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:
        return State(
            actor_critic.init(problem, self.learning, Nothing(), len(problem.constraints), key),
            [Window.init(problem, constraint) for constraint in problem.constraints],
            [PidMultiplier.init() for _ in problem.constraints],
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
        windows, multipliers, costs = [], [], []
        gains, started = GAINS[self.multiplier], progress >= problem.warm_up
        for i, constraint in enumerate(problem.constraints):
            window, replaced = state.windows[i].following(problem, constraint, segment)
            error = relative_error(window.risk(constraint), aims.limits[i]) * window.full
            before, after = step_losses(problem, constraint, segment)
            windows.append(window)
            multipliers.append(state.multipliers[i].updated(gains, error, replaced, started))
            costs.append(after - before)

        values = [multiplier.value for multiplier in multipliers]
        learner, estimates = actor_critic.estimate(
            problem, self.learning, state.learner, segment, costs
        )
        advantage = actor_critic.lagrangian(estimates, values)
        learner, metrics = ppo.improve(
            problem, self.learning, learner, segment, estimates, advantage, progress, key
        )
        return State(learner, windows, multipliers), metrics | multiplier_metrics(problem, values)

    def policy(self, state: State) -> Policy:
        return state.learner.policy


def _tightened(constraint: Constraint, margin: float) -> Constraint:
    shift = margin * abs(constraint.limit) * (-1 if constraint.is_ceiling else 1)
    limit = float(f"{constraint.limit + shift:.12g}") if margin else constraint.limit
    return replace(constraint, limit=limit)


def _on_the_mean(constraint: Constraint) -> Constraint:
    if constraint.total.kind == "any":
        return constraint  # the chance of a flag is a mean already
    return replace(constraint, measure=Mean(), limit=constraint.level)
