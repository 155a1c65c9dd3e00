"""The settings of the PPO update, which every PPO-based method holds."""

from dataclasses import dataclass, fields, replace
from typing import Any

from tailbound.errors import InputError, require, require_flag
from tailbound.learn.optimiser import MUON_STEPS, WEIGHT_DECAY
from tailbound.learn.problem import Problem
from tailbound.policy.distributions import distribution_for
from tailbound.risk.constraint import has_hard_limit
from tailbound.sizes import require_memory

PLENTIFUL_EPISODES = 40_000
FEW_ITERATIONS = 250
USUAL_BATCH = 2**15
"""A larger batch, as on a GPU, means fewer steps and less noise, so the rate rises as its root."""
DECAY_IN_A_RUN = 0.8
"""Decay alone shrinks the weights by at most e to this power. More cost a long run its return."""


@dataclass(frozen=True)
class Learning:
    """How the networks learn. A setting left at None is worked out from the problem."""

    width: int | None = None
    """Units in each of the two hidden layers."""
    linear_policy: bool = False
    """Give the policy no hidden layers, as RAC's paper does on tws. Critics keep theirs."""
    learning_rate: float | None = None
    """At the start; it falls linearly to 0."""
    weight_decay: float | None = None
    """Of hidden layers. By default 0.05, or less in a long run with no hard limit."""
    muon_steps: int | None = None
    """Of the orthogonalisation in each gradient step. Five learn best; three are quicker."""
    passes: int | None = None
    """Passes through each batch."""
    minibatches: int = 8
    """Gradient steps in each pass."""
    clip: float = 0.2
    """How far PPO lets a probability ratio move from 1."""
    discount: float | None = None
    """Per decision. It shapes learning only: constraints are on undiscounted totals."""
    trace: float | None = None
    """The λ of generalised advantage estimation."""
    barrier: float | None = None
    """Discrete actions: the starting weight of the log barrier that keeps them all in play."""
    first_noise: float | None = None
    """Continuous actions: the most noise at the start, as a deviation on a range of [-1, 1]."""
    last_noise: float | None = None
    """Continuous actions: the most noise at the end."""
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

    def filled(self, problem: Problem) -> "Learning":
        """Scarce episodes are each used several times. Plentiful ones are used once, because
        further passes only add jitter to the policy, and jitter fattens its tail.

        A short run works each batch harder, and keeps trying poor actions for longer, because it
        has few other chances to learn which of them are dangerous.
        """
        cheap = problem.cheap_steps
        episodes = problem.episodes_per_iteration * problem.iterations
        plentiful = problem.bounded and episodes >= PLENTIFUL_EPISODES
        short = not (cheap or plentiful) and problem.iterations <= FEW_ITERATIONS
        reach = (8 if cheap else 2) / problem.decisions if problem.bounded else 0
        rate = problem.preset.learning_rate or (0.004 if plentiful else 0.002)
        batch = problem.slots * problem.segment_length
        defaults = {
            "width": default_width(problem),
            "learning_rate": rate * min(max(batch / USUAL_BATCH, 1), 8) ** 0.5,
            "passes": 1 if plentiful else 10 if short else 4,
            "muon_steps": self._muon_steps_for(problem),
            "barrier": 0.03 if short else 0.01,
            "discount": problem.preset.discount or min(max(1 - reach, 0.96), 0.99),
            "trace": problem.preset.trace or 0.92,
            "recency": problem.preset.recency,
            "first_noise": 1.2 if cheap else 0.6,
            "last_noise": 0.4 if cheap else 0.15,
        }
        filled = replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})
        if filled.weight_decay is None:
            filled = replace(filled, weight_decay=filled._decay_for(problem))
        check_warm_start(problem, filled.policy_hidden, squashed=False)
        require_memory(
            _bytes_to_learn(problem, given(filled.width)),
            f"A batch of {problem.segment_length:,} steps in {problem.slots:,} environments",
            "Lower num_envs or width, or give smaller observations.",
        )
        return filled

    def _muon_steps_for(self, problem: Problem) -> int:
        """Three learn as well with continuous actions. With discrete ones they can lose return, so
        they are used only where five would cost as much as the gradient itself."""
        wide = (self.width or default_width(problem)) > 32
        small = problem.slots * problem.segment_length < 1024 * self.minibatches
        return 3 if wide and (small or not problem.actions.categorical) else MUON_STEPS

    def _decay_for(self, problem: Problem) -> float:
        if has_hard_limit(problem.constraints):
            return WEIGHT_DECAY  # with less, a policy learns to cut it finer, and slips more often
        steps = problem.iterations * given(self.passes) * self.minibatches
        return min(WEIGHT_DECAY, DECAY_IN_A_RUN / (steps * given(self.learning_rate) / 2))


def default_width(problem: Problem) -> int:
    return next(iter(problem.parent.network.widths if problem.parent else []), problem.preset.width)


def check_warm_start(problem: Problem, hidden: tuple[int, ...], squashed: bool) -> None:
    """That a policy of this shape can start from the parent's, if there is one."""
    if (parent := problem.parent) is None:
        return
    if not problem.actions.categorical and parent.squashed != squashed:
        raise InputError(
            "With continuous actions, wcsac and gsbf squash their policies and the other methods "
            "clip them, so neither kind can start from the other. Leave out init."
        )
    if list(hidden) != parent.network.widths:
        raise InputError(
            f"The policy of init has hidden layers of {parent.network.widths}, not "
            f"{list(hidden)}. Leave out width, and give the same linear_policy."
        )


def _bytes_to_learn(problem: Problem, width: int) -> int:
    """Roughly: the copies of a batch and of the networks that are alive during an update."""
    inputs, outputs = problem.observations.size, distribution_for(problem.actions).size
    batch = problem.slots * problem.segment_length * (6 * inputs + 4 * outputs + 4 * width)
    return 4 * (batch + 16 * width * (inputs + width + outputs))


def given(value: Any) -> Any:
    """A setting that `filled` has worked out."""
    assert value is not None
    return value
