"""Disturbances of what a policy sees. The true state, and the totals it follows, are untouched."""

from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float

from tailbound.envs.noise import noisy
from tailbound.policy.policy import Carry, Decision, Policy

Kind = Literal["noise", "attack", "attack-l2"]


class PerturbedPolicy(eqx.Module):
    """A policy that sees o + ε·shift, in the observation's own units, at each decision.

    The shift is N(0, I) for `noise`, −sign(g) for `attack` (Goodfellow et al., 2015), and −g/‖g‖
    for `attack-l2`, the form in CPPO's code. g is the gradient of `conviction` in o.
    """

    policy: Policy
    kind: Kind = eqx.field(static=True)
    size: Float[Array, ""]
    mask: Float[Array, " observation"]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "policy"), name)

    def decide(self, carry: Carry, observation: Array, noise: Array) -> tuple[Decision, Carry]:
        seen = observation + self.size * self._shift(carry, observation, noise)
        return self.policy.decide(carry, seen, noise)

    def _shift(self, carry: Carry, observation: Array, noise: Array) -> Array:
        if self.kind == "noise":
            # A policy takes no key, but the bits of its own fresh noise hash into one.
            bits = jax.lax.bitcast_convert_type(noise[0], jnp.uint32)
            key = jax.random.fold_in(jax.random.key(0), bits)
            return self.mask * jax.random.normal(key, observation.shape)
        slope = self.mask * jax.grad(conviction, argnums=2)(self.policy, carry, observation)
        if self.kind == "attack":
            return -jnp.sign(slope)
        return -slope / jnp.maximum(jnp.linalg.norm(slope), 1e-30)


def conviction(policy: Policy, carry: Carry, observation: Array) -> Array:
    """‖μ‖²/2 for a mean action μ; for discrete actions, the lead of the best over the second."""
    outputs = policy.outputs(policy.inputs(carry, observation))
    if not policy.actions.categorical:
        mean = outputs[: (~policy.actions.unordered).sum()]
        return jnp.sum(mean**2) / 2  # its gradient points as that of ‖μ‖, and exists at 0
    valid = policy.distribution.valid  # pyright: ignore[reportAttributeAccessIssue]
    ranked = jnp.sort(jnp.where(valid, outputs.reshape(valid.shape), -1e30))[:, -2:]
    return jnp.sum(ranked[:, -1] - ranked[:, 0])


class NoisyAgent(NamedTuple):
    """`noise`, for a policy that is not ours and so is played one step at a time."""

    agent: Any
    space: spaces.Space
    size: float

    def episode(self, seed: int) -> SimpleNamespace:
        rng = np.random.default_rng([seed, 1])
        own = self.agent.episode(seed) if hasattr(self.agent, "episode") else None

        def act(observation: Any, *previous: Any) -> Any:
            seen = noisy(self.space, observation, self.size, rng)
            return self.agent(seen) if own is None else own.act(seen, *previous)

        return SimpleNamespace(act=act)
