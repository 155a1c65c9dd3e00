"""From the arguments of `train` to a job. Bad input is found here, before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from tailbound.algos.method import Method
from tailbound.envs.factory import EnvFactory, factory_for
from tailbound.envs.info import EnvInfo, inspect_env
from tailbound.judge.tasks import inspect_like
from tailbound.risk.constraint import Constraint, totals_of
from tailbound.risk.grammar import parse_all
from tailbound.runs.files import digest_of
from tailbound.runs.folder import Folder
from tailbound.runs.job import Job, Parent
from tailbound.runs.plan import Sizes
from tailbound.runs.saved import our_policy
from tailbound.sizes import require_sizes

Constraints = str | Sequence[str] | None


class Stage(NamedTuple):
    """What takes time to look at, and so is shared by the runs of a sweep."""

    env_info: EnvInfo
    held_out: EnvInfo | None
    parent: Parent | None


@dataclass(frozen=True)
class Request:
    """The arguments of `train` that decide its result."""

    env: Any
    constraint: Constraints
    method: Method
    sizes: Sizes
    seed: int = 0
    env_kwargs: Mapping[str, Any] | None = None
    eval_env: Any = None
    eval_env_kwargs: Mapping[str, Any] | None = None
    init: Any = None
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None
    deterministic: bool = False

    def __post_init__(self) -> None:
        require_sizes(self.seed, **self.sizes._asdict())

    def job(self) -> Job:
        factory, constraints = posed(self.env, self.env_kwargs, self.constraint)
        return self.job_on(self.stage(factory, constraints), constraints)

    def stage(self, factory: EnvFactory, constraints: Sequence[Constraint]) -> Stage:
        totals, horizon = totals_of(constraints), self._sizes.horizon
        parent, held_out = None if self.init is None else _parent(self.init), None
        limited = [constraint.total for constraint in constraints]
        if parent is not None and self.action_bounds is None:
            env_info = inspect_like(parent.policy.interface, factory, totals, horizon, limited)
        else:
            env_info = inspect_env(factory, totals, horizon, self.action_bounds, limited)
        if self.eval_env is not None or self.eval_env_kwargs is not None:
            other = self.env if self.eval_env is None else self.eval_env
            other = factory_for(other, self.eval_env_kwargs)
            held_out = inspect_like(env_info, other, totals, horizon, limited)
        return Stage(env_info, held_out, parent)

    def job_on(self, stage: Stage, constraints: tuple[Constraint, ...]) -> Job:
        seed, deterministic = int(self.seed), bool(self.deterministic)
        env_info, held_out, parent = stage
        return Job.of(
            env_info, held_out, constraints, self.method, self._sizes, seed, deterministic, parent
        )

    @property
    def _sizes(self) -> Sizes:
        return Sizes._make(size and int(size) for size in self.sizes)


def posed(
    env: Any, env_kwargs: Mapping[str, Any] | None, constraint: Constraints
) -> tuple[EnvFactory, tuple[Constraint, ...]]:
    """The text is parsed first, so that a typing mistake does not wait for a slow environment."""
    written = None if constraint is None else parse_all(constraint)
    factory = factory_for(env, env_kwargs)
    return factory, task_constraints(factory) if written is None else written


def task_constraints(factory: EnvFactory) -> tuple[Constraint, ...]:
    return parse_all(factory.preset.constraint) if factory.preset else ()


def _parent(init: Any) -> Parent:
    """Also from a run that cannot be finished, so that its training is not lost."""
    if isinstance(init, str | PathLike):
        policy = Folder(Path(init)).latest_policy() or our_policy(init, "start a run")
        return Parent(policy, str(Path(init)))
    policy = our_policy(init, "start a run")
    return Parent(policy, digest_of(policy))
