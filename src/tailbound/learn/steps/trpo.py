"""The step of TRPO: max mean(ρ·A), subject to mean KL(old ‖ new) ≤ δ (Schulman et al., 2015)."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, PRNGKeyArray

from tailbound.learn.actor_critic import Batch, Learner, advanced, fit_critic
from tailbound.learn.optimiser import Metrics, Parameters
from tailbound.policy.network import Network

ITERATIONS, DAMPING = 10, 0.1
TRIES, SHRINK = 10, 0.8


def step(
    learner: Learner, batch: Batch, key: PRNGKeyArray, *, max_kl: float
) -> tuple[Learner, Metrics]:
    """δ falls linearly from `max_kl` to 0, as the other steps' rates do.

    The bound is on the network's step: the noise and the normaliser then move as in every method.
    """
    if not batch.multipliers:  # the values are the same, but XLA sums them in another order
        batch = batch._replace(advantage=batch.estimates.advantages[..., 0])
    policy, segment, advantage = learner.policy, batch.segment, batch.standardised
    distribution, inputs = cast(Any, policy.distribution), policy.normaliser(segment.inputs[:-1])
    old, barrier = policy.network(inputs), batch.barrier

    def gain(actor: Network) -> Array:
        outputs = actor(inputs)
        logs = distribution.log_probability(outputs, segment.samples, policy.temperature)
        ratios = jnp.exp(logs - segment.log_probabilities)
        return jnp.mean(ratios * advantage) - distribution.regulariser(outputs, barrier)

    def divergence(actor: Network) -> Array:
        return distribution.divergence(old, actor(inputs), policy.temperature).mean()

    radius = max_kl * batch.pace**2 * (1 - batch.progress)  # KL grows as the square of a step
    actor = step_within(gain, divergence, policy.network, radius)
    fitted = actor, learner.actor_optimiser, {"kl": divergence(actor)}
    return advanced(learner, batch, fitted, fit_critic(learner, batch, key))


def natural_step(
    gain: Callable[[Array], Array],
    divergence: Callable[[Array], Array],
    start: Array,
    radius: Array | float,
) -> Array:
    """√(2δ / xᵀHx)·x, where Hx = ∇gain, and H is the divergence's Hessian plus 0.1·I.

    Ten iterations of conjugate gradients find x, from products with H alone.
    """
    curvature = jax.linearize(jax.grad(divergence), start)[1]

    def damped(vector: Array) -> Array:
        return curvature(vector) + DAMPING * vector

    direction = cg(damped, jax.grad(gain)(start), maxiter=ITERATIONS)[0]
    return direction * jnp.sqrt(2 * radius / jnp.maximum(direction @ damped(direction), 1e-20))


def step_within(
    gain: Callable[[Parameters], Array],
    divergence: Callable[[Parameters], Array],
    parameters: Parameters,
    radius: Array | float,
) -> Parameters:
    """The longest of ten shrinking natural steps that gains and keeps within `radius`, or none."""
    start, rebuilt = ravel_pytree(parameters)
    flat_gain, flat_divergence = (lambda x, f=f: f(rebuilt(x)) for f in (gain, divergence))
    whole, before = natural_step(flat_gain, flat_divergence, start, radius), flat_gain(start)

    def point(tries: Any) -> Array:
        return start + SHRINK**tries * whole

    def refused(tries: Array) -> Array:
        fine = (flat_divergence(point(tries)) <= radius) & (flat_gain(point(tries)) > before)
        return ~fine & (tries < TRIES)

    tries = jax.lax.while_loop(refused, lambda tries: tries + 1, jnp.int32(0))
    return rebuilt(jnp.where(tries < TRIES, point(tries), start))
