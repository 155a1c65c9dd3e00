"""The step of TRPO: max mean(ρ·A), subject to mean KL(old ‖ new) ≤ δ (Schulman et al., 2015)."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, PRNGKeyArray

from tailbound.learn.actor_critic import Batch, Learner, advanced, fit_critic
from tailbound.learn.optimiser import Metrics
from tailbound.policy.network import Network

ITERATIONS, DAMPING = 10, 0.1
TRIES, SHRINK = 10, 0.8

Flat = Callable[[Array], Array]
"""A function of all the parameters as one vector."""


class Region:
    """The surrogates of one batch, as functions of the policy's network.

    δ falls linearly from `max_kl` to 0, as the other steps' rates do. The bound is on the network's
    step: the noise and the normaliser then move as in every method.
    """

    def __init__(self, learner: Learner, batch: Batch, max_kl: float) -> None:
        self._learner, self._batch, self._policy = learner, batch, learner.policy
        self._distribution = cast(Any, learner.policy.distribution)
        self._inputs = learner.policy.normaliser(batch.segment.inputs[:-1])
        self._old = learner.policy.network(self._inputs)
        self.radius = max_kl * batch.pace**2 * (1 - batch.progress)  # KL grows as a step's square

    def expected(self, advantage: Array, outputs: Array) -> Array:
        """mean(ρ·A)."""
        segment, temperature = self._batch.segment, self._policy.temperature
        logs = self._distribution.log_probability(outputs, segment.samples, temperature)
        return jnp.mean(jnp.exp(logs - segment.log_probabilities) * advantage)

    def outputs(self, actor: Network) -> Array:
        return actor(self._inputs)

    def gain(self, actor: Network) -> Array:
        outputs, batch = self.outputs(actor), self._batch
        penalty = self._distribution.regulariser(outputs, batch.barrier)
        return self.expected(batch.standardised, outputs) - penalty

    def divergence(self, actor: Network) -> Array:
        outputs = self.outputs(actor)
        return self._distribution.divergence(self._old, outputs, self._policy.temperature).mean()

    def moved_to(self, actor: Network, key: PRNGKeyArray) -> tuple[Learner, Metrics]:
        learner, batch = self._learner, self._batch
        fitted = actor, learner.actor_optimiser, {"kl": self.divergence(actor)}
        return advanced(learner, batch, fitted, fit_critic(learner, batch, key))


def step(
    learner: Learner, batch: Batch, key: PRNGKeyArray, *, max_kl: float
) -> tuple[Learner, Metrics]:
    if not batch.multipliers:  # the values are the same, but XLA sums them in another order
        batch = batch._replace(advantage=batch.estimates.advantages[..., 0])
    region = Region(learner, batch, max_kl)
    actor = step_within(region.gain, region.divergence, learner.policy.network, region.radius)
    return region.moved_to(actor, key)


def curvature_of(divergence: Flat, start: Array) -> Flat:
    """The product with H, which is the divergence's Hessian plus 0.1·I."""
    curvature = jax.linearize(jax.grad(divergence), start)[1]
    return lambda vector: curvature(vector) + DAMPING * vector


def solved(curvature: Flat, gradient: Array) -> Array:
    """H⁻¹·gradient, by ten iterations of conjugate gradients."""
    return cg(curvature, gradient, maxiter=ITERATIONS)[0]


def natural_step(gain: Flat, divergence: Flat, start: Array, radius: Array | float) -> Array:
    """√(2δ / xᵀHx)·x, where Hx = ∇gain."""
    curvature = curvature_of(divergence, start)
    direction = solved(curvature, jax.grad(gain)(start))
    return direction * jnp.sqrt(2 * radius / jnp.maximum(direction @ curvature(direction), 1e-20))


def step_within[Parameters](
    gain: Callable[[Parameters], Array],
    divergence: Callable[[Parameters], Array],
    parameters: Parameters,
    radius: Array | float,
) -> Parameters:
    """The longest natural step that gains and keeps within `radius`."""
    start, rebuilt = ravel_pytree(parameters)
    flat_gain, flat_divergence = (lambda x, f=f: f(rebuilt(x)) for f in (gain, divergence))
    whole, before = natural_step(flat_gain, flat_divergence, start, radius), flat_gain(start)

    def fine(point: Array) -> Array:
        return (flat_divergence(point) <= radius) & (flat_gain(point) > before)

    return rebuilt(backtracked(fine, start, whole))


def backtracked(fine: Flat, start: Array, whole: Array) -> Array:
    """The end of the longest of ten shrinking steps that is `fine`, or else the start."""

    def point(tries: Any) -> Array:
        return start + SHRINK**tries * whole

    def refused(tries: Array) -> Array:
        return ~fine(point(tries)) & (tries < TRIES)

    tries = jax.lax.while_loop(refused, lambda tries: tries + 1, jnp.int32(0))
    return jnp.where(tries < TRIES, point(tries), start)
