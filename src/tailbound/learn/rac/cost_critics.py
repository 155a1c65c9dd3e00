"""RAC's two distributional critics of the cost: of what has been spent, and of what is to come."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.errors import InputError, require
from tailbound.learn import actor_critic
from tailbound.learn.constraints.window import step_losses
from tailbound.learn.optimiser import OptimiserState
from tailbound.learn.problem import Problem
from tailbound.learn.quantiles import QuantileNetwork, quantile_huber, stratified_levels
from tailbound.learn.settings import Learning, given
from tailbound.policy.backward import CLASSES, BackwardCritic, Curve, pair
from tailbound.policy.distributions import distribution_for
from tailbound.policy.memories import QuantileLevel
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.risk.constraint import Constraint
from tailbound.rollout.segment import Segment

KAPPA = 0.02
"""The Huber threshold, in typical totals. At the usual 1, the loss would learn expectiles."""
TARGETS = ("total", "bootstrap")


@dataclass(frozen=True)
class Critics:
    """How RAC's cost critics learn."""

    backward: Literal["linear", "nn", "spline"] | None = None
    """The class of the backward critic. By default spline for rac, and nn for rac-paper."""
    backward_target: Literal["total", "bootstrap"] | None = None
    """The recorded total (the default of rac), or the backward Bellman target (of rac-paper)."""
    quantiles: int = 8
    """Levels drawn for each state, in both critics."""

    def __post_init__(self) -> None:
        require("quantiles", self.quantiles, 2, 256, whole=True)
        for name, known in (("backward", tuple(CLASSES)), ("backward_target", TARGETS)):
            if (value := getattr(self, name)) not in (None, *known):
                raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}.")


class CostCritics(NamedTuple):
    """The backward critic is not here: the policy needs it to act, and holds it in its memory."""

    forward: QuantileNetwork
    optimiser: OptimiserState
    so_far: Normaliser

    @classmethod
    def init(
        cls, memory: QuantileLevel, inputs: int, settings: Learning, key: PRNGKeyArray
    ) -> "CostCritics":
        forward = QuantileNetwork.init(inputs, given(settings.width), key)
        return cls(forward, settings.optimiser.init((forward, memory.critic)), Normaliser.init(1))

    def seeing(self, so_far: Float[Array, "steps slots"]) -> "CostCritics":
        return self._replace(so_far=self.so_far.updated(so_far[..., None]))

    @property
    def unit(self) -> Array:
        """The root mean square of the cost so far. Both critics work in multiples of it."""
        size = jnp.hypot(self.so_far.mean[0], self.so_far.deviation[0])
        return jnp.where(size > 0, size, 1)


class Examples(NamedTuple):
    """What each critic is to learn from each decision, in units of the total."""

    forward_inputs: Float[Array, "steps slots inputs"]
    to_come: Float[Array, "steps slots n"]
    pairs: Float[Array, "steps slots pair"]
    so_far: Float[Array, "steps slots m"]


def one_cost(name: str, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
    if len(constraints) != 1 or constraints[0].total.signal == "return":
        raise InputError(
            f"{name} takes exactly one constraint, on a cost, such as 'cvar(cost, 0.9) <= 25'. "
            "For any others, use tail-ppo."
        )
    return constraints


def new_memory(
    problem: Problem, critics: Critics, settings: Learning, key: PRNGKeyArray
) -> QuantileLevel:
    inputs = problem.observations.size + distribution_for(problem.actions).size
    critic = CLASSES[given(critics.backward)].init(inputs, settings.hidden, key)
    return QuantileLevel(problem.constraints[0], critic, jnp.ones(()))


def memory_of(policy: Policy) -> QuantileLevel:
    assert isinstance(policy.memory, QuantileLevel)
    return policy.memory


def pairs_of(policy: Policy, segment: Segment) -> Float[Array, "steps slots pair"]:
    observations = policy.normaliser(segment.inputs[:-1])[..., : policy.observations.size]
    return pair(observations, segment.samples)


def backward_targets(
    problem: Problem,
    critics: Critics,
    target: BackwardCritic,
    pairs: Float[Array, "steps slots pair"],
    segment: Segment,
    unit: Array,
    key: PRNGKeyArray,
) -> Float[Array, "steps slots m"]:
    """Samples of the cost so far: the recorded one, or cₜ + I′(sₜ₋₁, aₜ₋₁, τ′) (RAC, section 5.2).

    The paper draws aₜ₋₁ anew, but it must be the action that led to sₜ. I′ is 0 on an episode's
    first step. A segment's first row has no previous one, and `fit` never reads it.
    """
    before, after = step_losses(problem, problem.constraints[0], segment)
    if critics.backward_target == "total":
        return after[..., None]
    curves: Curve = target.curve(pairs[:-1])
    levels = stratified_levels(key, (*curves.shape[:-1], critics.quantiles))
    earlier = jnp.where(segment.ended[:-1, :, None], 0, unit * target.quantiles(curves, levels))
    return (after - before)[..., None] + jnp.pad(earlier, ((1, 0), (0, 0), (0, 0)))


def fit(
    critics: Critics,
    settings: Learning,
    state: CostCritics,
    policy: Policy,
    examples: Examples,
    progress: Array,
    key: PRNGKeyArray,
) -> tuple[CostCritics, Policy, dict[str, Array]]:
    """Quantile regression of both critics (RAC, equation 3).

    Only odd rows are used: neighbouring steps teach much the same, and this is most of the work.
    """
    memory, unit = memory_of(policy), state.unit

    def loss(both: tuple[QuantileNetwork, BackwardCritic], batch: Examples, key: Array) -> Any:
        (forward, backward), levels = both, stratified_levels(key, (critics.quantiles,))
        to_come = forward(batch.forward_inputs, levels)
        so_far = backward.quantiles(backward.curve(batch.pairs), levels)
        losses = {
            "forward_loss": quantile_huber(to_come, levels, batch.to_come / unit, KAPPA),
            "backward_loss": quantile_huber(so_far, levels, batch.so_far / unit, KAPPA),
        }
        return sum(losses.values()), losses

    odd, rate = jax.tree.map(lambda x: x[1::2], examples), actor_critic.rate(settings, progress)
    (forward, backward), optimiser, losses = settings.optimiser.fit(
        loss, (state.forward, memory.critic), state.optimiser, odd, rate, key
    )
    policy = replace(policy, memory=replace(memory, critic=backward, unit=unit))
    return state._replace(forward=forward, optimiser=optimiser), policy, losses
