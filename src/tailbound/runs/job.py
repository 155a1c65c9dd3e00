"""Everything that decides a run's result."""

from dataclasses import asdict, dataclass
from typing import Any

from tailbound.algos.method import Method
from tailbound.envs.tasks import Task
from tailbound.envs.world import World
from tailbound.learn.problem import Problem
from tailbound.risk.constraint import Constraint
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs.plan import Plan


@dataclass(frozen=True)
class Job:
    world: World
    constraints: tuple[Constraint, ...]
    method: Method
    problem: Problem
    plan: Plan
    seed: int
    deterministic: bool

    @classmethod
    def of(
        cls,
        world: World,
        constraints: tuple[Constraint, ...],
        method: Method,
        plan: Plan,
        seed: int,
        deterministic: bool,
    ) -> "Job":
        problem = Problem(
            observations=world.observations,
            actions=world.actions,
            totals=world.totals,
            constraints=method.trains_for(constraints),
            horizon=world.horizon,
            repeat=plan.repeat,
            slots=plan.slots,
            segment_length=plan.segment_length,
            iterations=plan.iterations * plan.rounds,
            width=(world.source.task or Task).width,
            cheap_steps=world.source.compiled is not None,
        )
        return cls(world, constraints, method.filled(problem), problem, plan, seed, deterministic)

    @property
    def seeds(self) -> Seeds:
        return Seeds(self.seed, Purpose.TRAINING)

    def config(self) -> dict[str, Any]:
        source, actions = self.world.source, self.world.actions
        settings: Any = self.method
        return {
            "env": source.name,
            "env_kwargs": source.kwargs,
            "own_env": source.own,
            "horizon": self.world.horizon,
            "action_bounds": [actions.low, actions.high],
            "constraints": [str(constraint) for constraint in self.constraints],
            "algo": self.method.name,
            "settings": asdict(settings),
            "seed": self.seed,
            "deterministic": self.deterministic,
            "steps": self.plan.steps,
            "plan": asdict(self.plan),
        }
