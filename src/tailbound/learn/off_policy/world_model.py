"""A learned stochastic model of the observations, and rollouts through it."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.learn.optimiser import Optimiser
from tailbound.policy.network import Network
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy


class Model(eqx.Module):
    """x′ = x + f(x, a) + g·ε: one Euler–Maruyama step a decision, on the state itself.

    The drift f is linear plus a network, and the diffusion g is diagonal and constant. GSBF's
    paper has a latent equation with an encoder, which a fully observed state does not need.
    """

    linear: Network
    drift: Network
    log_diffusion: Float[Array, " state"]

    @classmethod
    def init(cls, state: int, action: int, width: int, key: PRNGKeyArray) -> "Model":
        first, second = jax.random.split(key)
        return cls(
            Network.init((state + action, state), 0.01, first),
            Network.init((state + action, width, width, state), 0.01, second),
            jnp.zeros(state),
        )

    def change(self, inputs: Array, sample: Array) -> Array:
        pair = jnp.concatenate([inputs, sample], axis=-1)
        return self.linear(pair) + self.drift(pair)

    def loss(self, inputs: Array, sample: Array, change: Array) -> Array:
        """−log likelihood, times g so that noisy entries still count (Seitzer et al., 2022)."""
        standard = (self.change(inputs, sample) - change) * jnp.exp(-self.log_diffusion)
        weight = jax.lax.stop_gradient(jnp.exp(self.log_diffusion))
        return jnp.mean(weight * (standard**2 / 2 + self.log_diffusion))


class WorldModel(NamedTuple):
    """A model with the units of its inputs and outputs."""

    model: Model
    states: Normaliser
    changes: Normaliser

    def step(self, state: Array, sample: Array, noise: Array) -> Array:
        change = self.model.change(self.states(state), sample)
        change += jnp.exp(self.model.log_diffusion) * noise
        return state + self.changes.mean + self.changes.deviation * change

    def fitted(
        self, optimiser: Any, batches: tuple[Array, Array, Array], rate: Array
    ) -> tuple["WorldModel", Any, Array]:
        """After a step on each batch of states, samples and changes; also the loss."""

        def step(carry: tuple[Model, Any], batch: tuple[Array, Array, Array]) -> tuple[Any, Array]:
            state, sample, change = batch
            change = (change - self.changes.mean) * self.changes.scale
            inputs = self.states(state)
            loss, slope = jax.value_and_grad(Model.loss)(carry[0], inputs, sample, change)
            return Optimiser().step(slope, *carry, rate), loss

        (model, optimiser), losses = jax.lax.scan(step, (self.model, optimiser), batches)
        return self._replace(model=model), optimiser, losses.mean()

    def rollouts(
        self, policy: Policy, starts: Array, decisions: int, key: PRNGKeyArray
    ) -> tuple[Float[Array, "decisions+1 batch state"], Float[Array, "decisions batch sample"]]:
        """States and samples, differentiable in the policy."""
        size = starts.shape[1]
        noises = jax.random.normal(key, (decisions, len(starts), size + policy.actions.size))

        def decision(state: Array, noise: Array) -> tuple[Array, tuple[Array, Array]]:
            outputs = policy.outputs(state)
            sample = policy.distribution.sample(outputs, noise[:, size:], policy.temperature)
            state = self.step(state, sample, noise[:, :size])
            return state, (state, sample)

        _, (states, samples) = jax.lax.scan(decision, starts, noises)
        return jnp.concatenate([starts[None], states]), samples
