"""The rule of tail-ppo: each measure's own gradient as a step cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import jax.numpy as jnp
from jaxtyping import Array

from tailbound.learn.constraints.hard import HardPenalty, ZeroPenalty
from tailbound.learn.constraints.objective import ObjectivePenalty
from tailbound.learn.constraints.penalty import Penalty, PenaltyState, is_earned
from tailbound.learn.constraints.rule import ConstraintRule, Totals, Whole
from tailbound.learn.constraints.window import losses_of
from tailbound.learn.problem import Aims, Problem
from tailbound.risk.constraint import Objective, is_hard, is_hard_zero
from tailbound.rollout.segment import Segment

States = list[PenaltyState]


@dataclass(frozen=True)
class TailRule(ConstraintRule):
    """The step cost is ψ(C + c) − ψ(C), with a `Penalty` for each constraint."""

    penalties: Sequence[Penalty]

    @classmethod
    def of(
        cls, problem: Problem, floors: Sequence[float], warm_up: float, first_multiplier: float
    ) -> "TailRule":
        penalties = []
        for c, floor in zip(problem.constraints, floors, strict=True):
            kind = ZeroPenalty if is_hard_zero(c) else HardPenalty if is_hard(c) else Penalty
            kind = ObjectivePenalty if isinstance(c, Objective) else kind
            penalties.append(kind(problem, c, floor, warm_up, first_multiplier))
        return cls(problem, penalties)

    def init(self) -> States:
        return [penalty.init() for penalty in self.penalties]

    def observe(self, state: States, segment: Segment, aims: Aims, progress: Array) -> States:
        return [
            penalty.observe(state[i], segment, aims.limits[i], aims.exact[i], progress)
            for i, penalty in enumerate(self.penalties)
        ]

    def costs(
        self, state: States, before: Totals, after: Totals, whole: Whole, progress: Array
    ) -> list[Array]:
        def cost(penalty: Penalty, own: PenaltyState) -> Array:
            then, now = (losses_of(self.problem, penalty.constraint, x) for x in (before, after))
            if is_earned(penalty.constraint):
                return whole * penalty.psi(own, now, 0)
            floor = penalty.floor_at(progress)
            return penalty.psi(own, now, floor) - penalty.psi(own, then, floor)

        return list(map(cost, self.penalties, state, strict=True))

    def costs_in(self, state: States, segment: Segment, progress: Array) -> list[Array]:
        each = zip(self.penalties, state, super().costs_in(state, segment, progress), strict=True)
        return [
            p.cost_in(own, segment, progress) if isinstance(p, ObjectivePenalty) else cost
            for p, own, cost in each
        ]

    def multipliers(self, state: States) -> list[Array]:
        return [own.multiplier.value for own in state]

    @property
    def undiscounted(self) -> list[bool]:
        short = self.problem.is_short
        return [
            is_earned(c) or (short and isinstance(c, Objective)) for c in self.problem.constraints
        ]

    def pace(self, state: States, after: Totals) -> Array | float:
        pairs = zip(self.penalties, state, strict=True)
        paces = (p.pace(own, losses_of(self.problem, p.constraint, after)) for p, own in pairs)
        return reduce(jnp.minimum, paces, 1.0)

    def noise_is_margin(self, state: States) -> Array | None:
        """A limit of 0 has no inside to aim at, and needs a margin only while it binds."""
        pairs = zip(self.problem.constraints, self.multipliers(state), strict=True)
        binding = [multiplier > 0 for c, multiplier in pairs if is_hard_zero(c)]
        return reduce(jnp.logical_or, binding) if binding else None
