"""The usual rules, which can limit only a mean."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from tailbound.errors import InputError, require
from tailbound.learn.constraints.multipliers import GAINS, Gains, PidMultiplier, relative_error
from tailbound.learn.constraints.rule import ConstraintRule, Totals, Whole
from tailbound.learn.constraints.window import Window, losses_of
from tailbound.learn.optimiser import Metrics
from tailbound.learn.problem import Aims
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import Mean
from tailbound.rollout.segment import Segment


class MeanState(NamedTuple):
    window: Window
    multiplier: PidMultiplier


class PlainCosts(ConstraintRule):
    def costs(
        self, state: Any, before: Totals, after: Totals, whole: Whole, progress: Array
    ) -> list[Array]:
        p = self.problem
        return [losses_of(p, c, after) - losses_of(p, c, before) for c in p.constraints]


@dataclass(frozen=True)
class MeanRule(PlainCosts):
    """λ follows the mean of the latest episodes."""

    gains: Gains
    warm_up: float

    def init(self) -> list[MeanState]:
        windows = (Window.init(self.problem, c) for c in self.problem.constraints)
        return [MeanState(window, PidMultiplier.init()) for window in windows]

    def observe(
        self, state: list[MeanState], segment: Segment, aims: Aims, progress: Array
    ) -> list[MeanState]:
        following, started = [], progress >= self.warm_up
        for i, constraint in enumerate(self.problem.constraints):
            window, replaced = state[i].window.following(self.problem, constraint, segment)
            error = relative_error(window.risk(constraint), aims.limits[i]) * window.full
            multiplier = state[i].multiplier.updated(self.gains, error, replaced, started)
            following.append(MeanState(window, multiplier))
        return following

    def multipliers(self, state: list[MeanState]) -> list[Array]:
        return [each.multiplier.value for each in state]


class ExcessState(NamedTuple):
    window: Window
    excess: Array


class ExcessRule(PlainCosts):
    """It has no multiplier, and tells the step how far the mean is past its limit.

    Of any slack, a step gets the share that is news, or all would spend the same old episodes'.
    An excess counts whole, since a small batch's model of the cost lets it creep up.
    """

    def init(self) -> list[ExcessState]:
        windows = (Window.init(self.problem, c) for c in self.problem.constraints)
        return [ExcessState(window, jnp.zeros(())) for window in windows]

    def observe(
        self, state: list[ExcessState], segment: Segment, aims: Aims, progress: Array
    ) -> list[ExcessState]:
        following, share = [], self.problem.episodes_per_iteration
        for i, constraint in enumerate(self.problem.constraints):
            window, replaced = state[i].window.following(self.problem, constraint, segment)
            news = jnp.maximum(replaced, min(share / len(window.losses), 1))
            excess = window.risk(constraint) - aims.limits[i]
            following.append(ExcessState(window, jnp.maximum(excess, news * excess)))
        return following

    def multipliers(self, state: list[ExcessState]) -> list[Array]:
        return [jnp.zeros(()) for _ in state]

    def excesses(self, state: list[ExcessState]) -> list[Array]:
        return [each.excess for each in state]

    def metrics(self, state: list[ExcessState]) -> Metrics:
        return {}


def require_settings(margin: float | None, multiplier: str = "plain") -> None:
    require("margin", margin, 0, 1)
    if multiplier not in tuple(GAINS):
        raise InputError(f"multiplier must be 'plain' or 'pid', not {multiplier!r}.")


def means_of(constraints: tuple[Constraint, ...], margin: float | None) -> tuple[Constraint, ...]:
    """Each as a limit on the mean, a share `margin` of the limit inside it."""
    return tuple(dict.fromkeys(_tightened(_on_the_mean(c), margin or 0) for c in constraints))


def _tightened(constraint: Constraint, margin: float) -> Constraint:
    shift = margin * abs(constraint.limit) * (-1 if constraint.is_ceiling else 1)
    limit = float(f"{constraint.limit + shift:.12g}") if margin else constraint.limit
    return replace(constraint, limit=limit)


def _on_the_mean(constraint: Constraint) -> Constraint:
    if constraint.total.kind == "any":
        return constraint  # the chance of a flag is a mean already
    return replace(constraint, measure=Mean(), limit=constraint.level)
