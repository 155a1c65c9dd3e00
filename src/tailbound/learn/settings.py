"""The settings that every actor-critic method holds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from tailbound.errors import InputError, require, require_flag
from tailbound.learn import defaults
from tailbound.learn.optimiser import Optimiser
from tailbound.learn.problem import Problem
from tailbound.policy.distributions import distribution_for
from tailbound.sizes import require_memory


@dataclass(frozen=True)
class Learning:
    """How the networks learn. A setting left at None is worked out from the problem."""

    width: int | None = None
    """Units in each of the two hidden layers."""
    linear_policy: bool = False
    """Give the policy no hidden layers, as RAC's paper does on tws. Critics keep theirs."""
    learning_rate: float | None = None
    """The rate at the start; it falls linearly to 0."""
    weight_decay: float | None = None
    """The decay of hidden layers. By default 0.05, or less in a long run with no hard limit."""
    muon_steps: int | None = None
    """Newton-Schulz iterations in each gradient step. Five learn best; three are quicker."""
    passes: int | None = None
    """Epochs: passes through each batch."""
    minibatches: int = 8
    """Gradient steps in each epoch."""
    clip: float = 0.2
    """How far PPO lets a probability ratio move from 1."""
    discount: float | None = None
    """γ, per decision. It shapes learning only: constraints are on undiscounted totals."""
    trace: float | None = None
    """GAE's λ, the trace of generalised advantage estimation."""
    barrier: float | None = None
    """Discrete actions: the starting weight of the log barrier that keeps them all in play."""
    first_noise: float | None = None
    """Continuous actions: the most noise at the start, as a deviation on a range of [-1, 1]."""
    last_noise: float | None = None
    """Continuous actions: the most noise at the end. While a limit of 0 binds, tail-ppo also takes
    it as the least, unless the noise itself costs."""
    recency: float | None = None
    """How soon the normalisers forget: the n-th step weighs n to this power. Try 2 if an
    untrained policy strays far beyond where a trained one goes."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in ("width", "passes", "minibatches", "muon_steps"):
                require(field.name, value, 1, 4096, whole=True)
            elif field.name in ("discount", "trace", "barrier", "weight_decay"):
                require(field.name, value, 0, 1)
            elif field.name == "recency":
                require(field.name, value, 0, 10)
            elif field.name != "linear_policy":
                require(field.name, value, 1e-9, 10)
            else:
                require_flag(field.name, value)

    @property
    def hidden(self) -> tuple[int, int]:
        return given(self.width), given(self.width)

    @property
    def policy_hidden(self) -> tuple[int, ...]:
        return () if self.linear_policy else self.hidden

    @property
    def optimiser(self) -> Optimiser:
        return Optimiser(**{field.name: getattr(self, field.name) for field in fields(Optimiser)})

    def filled(self, problem: Problem) -> "Learning":
        filled = fill(self, {f.name: problem.resolved.get(f.name) for f in fields(Learning)})
        steps, rate = given(filled.passes) * self.minibatches, given(filled.learning_rate)
        muon_steps = defaults.muon_steps(problem, given(filled.width), self.minibatches)
        decay = defaults.weight_decay(problem, steps, rate)
        filled = fill(filled, {"muon_steps": muon_steps, "weight_decay": decay})
        check_warm_start(problem, filled.policy_hidden, squashed=False)
        require_memory(
            _bytes_to_learn(problem, given(filled.width)),
            f"A batch of {problem.segment_length:,} steps in {problem.slots:,} environments",
            "Lower num_envs or width, or give smaller observations.",
        )
        return filled


def fill[Settings](settings: Settings, values: Mapping[str, Any]) -> Settings:
    """Give each setting that is None the value of its name, where there is one."""
    unset = [name for name in values if getattr(settings, name, False) is None]
    return replace(settings, **{name: values[name] for name in unset})  # pyright: ignore[reportArgumentType]


def check_warm_start(
    problem: Problem, hidden: tuple[int, ...], squashed: bool, normed: bool = False
) -> None:
    """Refuse a policy of a shape that cannot start from the parent's."""
    if (parent := problem.parent) is None:
        return
    if parent.network.normed != normed:
        raise InputError(
            "The layers of tail-sac differ from those of the other methods, so neither kind can "
            "start from the other. Leave out algo, or init."
        )
    if not problem.actions.categorical and parent.squashed != squashed:
        raise InputError(
            "With continuous actions, wcsac, sac-lag and gsbf squash their policies and the others "
            "clip them, so neither kind can start from the other. Leave out init."
        )
    if list(hidden) != parent.network.widths:
        raise InputError(
            f"The policy of init has hidden layers of {parent.network.widths}, not "
            f"{list(hidden)}. Leave out width, and give the same linear_policy."
        )


def _bytes_to_learn(problem: Problem, width: int) -> int:
    """Roughly: the copies of a batch and of the networks that are alive during an update."""
    inputs, outputs = problem.sensed, distribution_for(problem.actions).size
    batch = problem.batch_size * (6 * inputs + 4 * outputs + 4 * width)
    return 4 * (batch + 16 * width * (inputs + width + outputs))


def given(value: Any) -> Any:
    """A setting that `filled` has worked out."""
    assert value is not None
    return value
