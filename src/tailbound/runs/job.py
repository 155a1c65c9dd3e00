"""Everything that decides a run's result."""

from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

from tailbound.algos.method import Method
from tailbound.envs.info import EnvInfo
from tailbound.envs.tasks import Preset
from tailbound.errors import InputError
from tailbound.learn.problem import Problem
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.seeds import Purpose, Seeds
from tailbound.runs.config import flattened
from tailbound.runs.plan import Plan, Sizes, make_plan


class Parent(NamedTuple):
    policy: Policy
    name: str
    """Its path, which still names an unfinished run that has gone on since; or else a digest."""


@dataclass(frozen=True)
class Job:
    env_info: EnvInfo
    held_out: EnvInfo | None
    """Where the verdict is reached, if not in `env_info`."""
    constraints: tuple[Constraint, ...]
    method: Method
    plan: Plan
    seed: int
    deterministic: bool
    parent: Parent | None
    asked: dict[str, Any]
    """The sizes and settings that were given, as opposed to worked out."""

    @classmethod
    def of(
        cls,
        env_info: EnvInfo,
        held_out: EnvInfo | None,
        constraints: tuple[Constraint, ...],
        method: Method,
        sizes: Sizes,
        seed: int,
        deterministic: bool,
        parent: Parent | None,
    ) -> "Job":
        given = {**sizes._asdict(), **flattened(asdict(cast(Any, method)))}
        asked = {name: value for name, value in given.items() if value is not None}
        if parent is not None:
            if (parent.policy.observations, parent.policy.actions) != (
                env_info.observations,
                env_info.actions,
            ):
                raise InputError(
                    f"The policy of init was trained with other spaces or action_bounds than "
                    f"{env_info.name} has here. Give the same ones, or leave out init."
                )
            sizes = sizes._replace(repeat=sizes.repeat or parent.policy.repeat)
        plan = make_plan(env_info, constraints, sizes)
        job = cls(env_info, held_out, constraints, method, plan, seed, deterministic, parent, asked)
        return replace(job, method=method.filled(job.problem))

    def as_begun(self, config: dict[str, Any]) -> "Job":
        """With what was worked out when the run began, whatever would be worked out today."""
        env_info, horizon = self.env_info, config["horizon"]
        env_info.require_slots(config["plan"]["slots"])
        return replace(
            self,
            # A new world would compare its copies all over again.
            env_info=env_info
            if horizon == env_info.horizon
            else replace(env_info, horizon=horizon),
            method=_with_values(self.method, config["settings"]),
            plan=Plan(**config["plan"]),
        )

    @cached_property
    def problem(self) -> Problem:
        env_info, plan = self.env_info, self.plan
        preset = env_info.factory.preset or Preset(steps=plan.steps)
        return Problem(
            observations=env_info.observations,
            actions=env_info.actions,
            totals=env_info.totals,
            constraints=self.method.trains_for(self.constraints),
            horizon=env_info.horizon,
            repeat=plan.repeat,
            slots=plan.slots,
            segment_length=plan.segment_length,
            iterations=plan.iterations * plan.rounds,
            preset=replace(preset, warm_up=None) if self.parent else preset,
            geometry=env_info.geometry,
            bounded=env_info.bounded,
            cheap_steps=env_info.factory.compiled is not None,
            parent=self.parent.policy if self.parent else None,
        )

    @property
    def seeds(self) -> Seeds:
        return Seeds(self.seed, Purpose.TRAINING)

    def config(self) -> dict[str, Any]:
        factory, actions = self.env_info.factory, self.env_info.actions
        held_out = self.held_out.factory if self.held_out else None
        return {
            "env": factory.name,
            "env_kwargs": factory.kwargs,
            "eval_env": held_out and held_out.name,
            "eval_env_kwargs": held_out and held_out.kwargs,
            "own_env": factory.own or bool(held_out and held_out.own),
            "horizon": self.env_info.horizon,
            "action_bounds": [actions.low, actions.high],
            "constraints": [str(constraint) for constraint in self.constraints],
            "algo": self.method.name,
            "code_digest": self.method.code_digest,
            "settings": asdict(cast(Any, self.method)),
            "init": self.parent and self.parent.name,
            "seed": self.seed,
            "deterministic": self.deterministic,
            "steps": self.plan.steps,
            "plan": asdict(self.plan),
            "asked": self.asked,
        }


def _with_values(settings: Any, values: dict[str, Any]) -> Any:
    def rebuilt(old: Any, value: Any) -> Any:
        return _with_values(old, value) if is_dataclass(old) else value

    return replace(settings, **{k: rebuilt(getattr(settings, k), v) for k, v in values.items()})
