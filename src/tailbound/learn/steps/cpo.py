"""The step of CPO (Achiam, Held, Tamar and Abbeel, 2017): TRPO's, under one linear constraint."""

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from tailbound.learn.actor_critic import Batch, Learner
from tailbound.learn.optimiser import Metrics
from tailbound.learn.steps import trpo


def step(
    learner: Learner, batch: Batch, key: PRNGKeyArray, *, max_kl: float
) -> tuple[Learner, Metrics]:
    """max mean(ρ·A_reward), subject to c + mean(ρ·A_cost) ≤ 0 and mean KL ≤ δ.

    c is the excess of an episode's cost, spread over its decisions. While c > 0, the line search
    takes a step that loses reward, but none that adds cost.
    """
    if not batch.excesses:
        return trpo.step(learner, batch, key, max_kl=max_kl)
    region, costs = trpo.Region(learner, batch, max_kl), batch.estimates.advantages[..., 1]
    per_decision = jnp.maximum(batch.segment.ended.mean(), 1 / batch.problem.decisions)
    excess = batch.excesses[0] * per_decision * learner.sums.scale[1]
    start, rebuilt = ravel_pytree(learner.policy.network)

    def cost(point: Array) -> Array:
        return region.expected(costs - costs.mean(), region.outputs(rebuilt(point)))

    gain, divergence = (lambda x, f=f: f(rebuilt(x)) for f in (region.gain, region.divergence))
    (gained, uphill), (spent, dearer) = (jax.value_and_grad(f)(start) for f in (gain, cost))
    curvature = trpo.curvature_of(divergence, start)
    whole = constrained_step(curvature, uphill, dearer, excess, region.radius)

    def fine(point: Array) -> Array:
        gains = (gain(point) > gained) | (excess > 0)
        keeps = cost(point) - spent <= jnp.maximum(-excess, 0)
        return (divergence(point) <= region.radius) & gains & keeps

    return region.moved_to(rebuilt(trpo.backtracked(fine, start, whole)), key)


def constrained_step(
    curvature: trpo.Flat, g: Array, b: Array, c: Array | float, radius: Array | float
) -> Array:
    """The x with the most gᵀx, subject to c + bᵀx ≤ 0 and xᵀHx ≤ 2δ; or else with the least bᵀx.

    The paper solves the dual, case by case. In H's metric the region is a ball, so x goes along
    H⁻¹b as far as it may or must, and spends the rest of the radius at right angles to that.
    """

    def unit(vector: Array) -> Array:
        return vector * jax.lax.rsqrt(jnp.maximum(vector @ curvature(vector), 1e-20))

    best, dearest = (unit(trpo.solved(curvature, slope)) for slope in (g, b))
    reach, cosine = jnp.sqrt(2 * radius), best @ curvature(dearest)
    allowed = jnp.where(b.any(), -c / jnp.maximum(b @ dearest, 1e-20), jnp.inf)
    along = jnp.maximum(jnp.minimum(reach * cosine, allowed), -reach)
    across = jnp.sqrt(jnp.maximum(reach**2 - along**2, 0))
    return along * dearest + across * unit(best - cosine * dearest)
