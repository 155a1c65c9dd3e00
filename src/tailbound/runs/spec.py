"""The arguments of `train`, declared once. What a sweep or a config does with each follows."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from numbers import Real
from typing import Any

from tailbound import algos
from tailbound.algos.method import Method
from tailbound.envs.worlds import as_ranges
from tailbound.errors import InputError
from tailbound.risk.grammar import parse_objective
from tailbound.runs.board import require_tensorboard
from tailbound.runs.history import AUTO, as_history
from tailbound.sizes import LARGEST, require_sizes

Constraints = str | Sequence[str] | None
Callback = Callable[[dict[str, float]], Any]


class Role(Enum):
    IDENTITY = auto()
    """Every run has one, and together they name it."""
    TASK = auto()
    """It changes the task, so runs that differ in it are not compared."""
    START = auto()
    """It is a policy that training starts from, or is compared with."""
    TRAINING = auto()
    """It changes the result on a given task."""
    CODE = auto()
    """It may change the result, but is code, which a config cannot hold."""
    CONDUCT = auto()
    """It says only how the run is carried out."""
    OUTPUT = auto()
    """It says where the output goes, which a sweep decides for its runs."""


def _argument(role: Role, kind: type = object, default: Any = None) -> Any:
    """`kind` is the type that it must have in a sweep's file."""
    return field(default=default, metadata={"role": role, "kind": kind})


@dataclass(frozen=True)
class RunSpec:
    """`tailbound.train` says what each means. Whatever needs no environment is checked here."""

    env: Any = _argument(Role.IDENTITY, str)
    constraint: Constraints = _argument(Role.IDENTITY)
    algo: Any = _argument(Role.IDENTITY, str)
    objective: Any = _argument(Role.TASK, str)
    randomise: Any = _argument(Role.TASK, dict)
    baseline: Any = _argument(Role.START, str)
    steps: int | None = _argument(Role.TRAINING)
    total_steps: int | None = _argument(Role.TRAINING)
    cover: Any = _argument(Role.TRAINING, list)
    seed: int = _argument(Role.IDENTITY, int, 0)
    out: Any = _argument(Role.OUTPUT)
    env_kwargs: Mapping[str, Any] | None = _argument(Role.TASK, dict)
    env_python: Any = _argument(Role.TASK, str)
    eval_env: Any = _argument(Role.TASK, str)
    eval_env_kwargs: Mapping[str, Any] | None = _argument(Role.TASK, dict)
    init: Any = _argument(Role.START, str)
    horizon: int | None = _argument(Role.TASK)
    num_envs: int | None = _argument(Role.TRAINING)
    workers: int | None = _argument(Role.CONDUCT)
    repeat: int | None = _argument(Role.TRAINING)
    history: Any = _argument(Role.TRAINING, default=AUTO)
    episodes: int | None = _argument(Role.TRAINING)
    action_bounds: Any = _argument(Role.TASK, list)
    deterministic: bool = _argument(Role.TRAINING, bool, False)
    resume: bool = _argument(Role.CONDUCT, bool, False)
    callback: Callback | None = _argument(Role.CODE, str)
    tensorboard: bool = _argument(Role.CONDUCT, bool, False)
    quiet: bool = _argument(Role.OUTPUT, bool, False)

    def __post_init__(self) -> None:
        require_sizes(self.seed, **{name: getattr(self, name) for name in LARGEST})
        if not (self.callback is None or callable(self.callback)):
            raise InputError(
                f"callback must be a function of a row of metrics, not {self.callback!r}."
            )
        if self.tensorboard:
            require_tensorboard()
            if self.out is None:
                raise InputError("tensorboard=True writes in the run's folder. Give one: out=...")
        if self.algo is not None:
            object.__setattr__(self, "algo", method_for(self.algo))
        object.__setattr__(self, "history", as_history(self.history))
        if self.env_python is not None:
            object.__setattr__(self, "env_python", str(self.env_python))
        if self.objective is not None:
            object.__setattr__(self, "objective", str(parse_objective(self.objective)))
        if self.randomise is not None:
            object.__setattr__(self, "randomise", as_ranges(self.randomise) or None)
        if self.cover is not None:
            object.__setattr__(self, "cover", _range(self.cover))
        for name, value in list(vars(self).items()):  # JSON cannot hold NumPy's numbers
            if value is not None and (name == "seed" or name in LARGEST):
                object.__setattr__(self, name, int(value))
            elif KINDS[name] is bool:
                object.__setattr__(self, name, bool(value))


def _range(cover: Any) -> tuple[float, float]:
    ends = list(cover) if isinstance(cover, Iterable) else []
    if len(ends) != 2 or not all(isinstance(x, Real) and math.isfinite(x) for x in ends):
        raise InputError(f"cover takes two limits, as in (5, 100), not {cover!r}.")
    return float(min(ends)), float(max(ends))


def arguments(*roles: Role) -> tuple[str, ...]:
    return tuple(each.name for each in fields(RunSpec) if each.metadata["role"] in roles)


DEFAULTS: dict[str, Any] = {each.name: each.default for each in fields(RunSpec)}
KINDS = {each.name: each.metadata["kind"] for each in fields(RunSpec)}
SIZES = tuple(name for name in arguments(Role.TASK, Role.TRAINING) if name in LARGEST)
"""These are worked out unless given, so a config has each twice: as asked, and as it came out."""
SAVED = tuple(name for name in arguments(Role.TASK, Role.START, Role.TRAINING) if name not in SIZES)
"""A config holds each of these under its own name."""
OTHER_KEYS = "envs algos constraints seeds block variants ray slurm on json help randomize"
"""The command and a sweep's file use these names too."""


def method_for(algo: Any) -> Method:
    """Each setting becomes a flag and a key of a sweep, and is saved as JSON."""
    method = algos.resolve(algo)
    taken = {*DEFAULTS, *OTHER_KEYS.split(), "name", "code_digest", "rollout_schedule"}
    taken |= {"learns_while_collecting", "remembers", "takes_objectives"}
    for name, value in algos.flat_settings(method):
        if name in taken:
            raise InputError(
                f"{method.name} has a setting {name}, and that name is taken. Rename it."
            )
        if not isinstance(value, Real | str | None):
            raise InputError(
                f"The setting {name} of {method.name} must be a number, text, a truth value, None, "
                f"or a dataclass of those, not {value!r}."
            )
        taken.add(name)
    return method
