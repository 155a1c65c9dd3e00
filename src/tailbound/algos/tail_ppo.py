"""tail-ppo: our default method."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from tailbound.algos.on_policy import OnPolicy
from tailbound.errors import require
from tailbound.learn import defaults
from tailbound.learn.constraints.multipliers import MOST, OFFSET
from tailbound.learn.constraints.tail import TailRule
from tailbound.learn.problem import Problem
from tailbound.learn.settings import Learning, fill, given
from tailbound.policy.memories import Budget


@dataclass(frozen=True)
class TailPPO(OnPolicy):
    """A PPO-Lagrangian whose policy knows the time and its totals so far, C.

    Its step cost mixes the plain cost c with ψ(C + c) − ψ(C), the gradient of the risk measure.
    """

    name: ClassVar[str] = "tail-ppo"
    summary: ClassVar[str] = "the default for many cheap steps: knows what it has spent"
    two_lanes: ClassVar[bool] = True
    remembers: ClassVar[bool] = True
    takes_objectives: ClassVar[bool] = True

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
        own = {name: problem.resolved[name] for name in ("floor", "warm_up", "first_multiplier")}
        learning = fill(self.learning, {"last_noise": defaults.tail_ppo_last_noise(problem)})
        return replace(fill(self, own), learning=learning.filled(problem))

    def constraint_rule(self, problem: Problem) -> TailRule:
        floors = [own if self.floor is None else self.floor for own in problem.resolved["floors"]]
        this = fill(self, problem.resolved)  # runs of 0.4.0 saved these two as None
        return TailRule.of(problem, floors, given(this.warm_up), given(this.first_multiplier))

    def policy_memory(self, problem: Problem) -> Budget:
        return Budget(problem.constraints, problem.horizon)
