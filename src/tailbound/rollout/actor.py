"""A policy acting in a few episodes at once, at the least cost for each call from Python."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from tailbound.hardware.devices import in_this_thread
from tailbound.policy.policy import Carry, Decision, Policy
from tailbound.rollout.seeds import noise_seed

ROWS = 8
"""Every call has this many, because another shape would round otherwise."""


def resume(
    policy: Policy, carry: Carry, signals: Array, fresh: Array, observation: Array, noise: Array
) -> tuple[Decision, Carry]:
    """Take in the signals of the steps since the last decision, and make the next."""
    carry, _ = jax.lax.scan(lambda carry, step: (policy.track(carry, step), None), carry, signals)
    carry = jax.tree.map(partial(jnp.where, fresh), policy.start(), carry)
    return policy.decide(carry, observation, noise)


class Actor:
    """All that a slot gives the policy is one row of one array, since each array costs a call."""

    def __init__(self, policy: Policy, signals: Sequence[str], slots: int) -> None:
        self._actions, width = policy.actions, policy.distribution.size
        self._drawn = policy.repeat * width
        leaves, structure = jax.tree.flatten(in_this_thread(policy))
        carry = sum(part.size for part in jax.tree.leaves(jax.eval_shape(policy.start)))
        widths = 1, carry, policy.repeat * len(signals), width, policy.observations.size
        self._call = partial(_program(structure, widths, tuple(signals)), leaves)
        self._rows = np.zeros((-(-slots // ROWS) * ROWS, sum(widths)), np.float32)
        self._fresh, self._carry, self._signals, self._noise, self._observations = np.hsplit(
            self._rows, np.cumsum(widths)[:-1]
        )
        self._draws: dict[int, np.random.Generator] = {}
        sizes = policy.actions.size, carry, policy.fading.size + policy.memory.size
        results = np.zeros((len(self._rows), sum(sizes)), np.float32)
        self._chosen, self._carried, self._recalled = np.hsplit(results, np.cumsum(sizes)[:-1])
        parts = (np.split(array, len(array) // ROWS) for array in (self._rows, results))
        self._calls = list(zip(*parts, strict=True))

    def begin(self, slot: int, seed: int, observation: np.ndarray) -> None:
        self._fresh[slot], self._observations[slot] = 1, observation
        self._draws[slot] = np.random.default_rng(noise_seed(seed))

    def observe(self, slots: list[int], observations: np.ndarray, signals: np.ndarray) -> None:
        self._observations[slots] = observations
        self._signals[slots] = signals.reshape(len(slots), -1)

    def act(self, slots: list[int]) -> np.ndarray:
        """In the space's own shape. A slot that is left out must begin anew before it acts."""
        width = self._noise.shape[1]
        for slot in slots:
            # `Episode` draws at every step, and uses the draw of the first of each repeat.
            self._noise[slot] = self._draws[slot].standard_normal(self._drawn, np.float32)[:width]
        for rows, results in self._calls:
            results[:] = np.asarray(self._call(rows))
        self._carry[:], self._fresh[:] = self._carried, 0
        return self._actions.shaped(self._chosen[slots])

    def inputs(self, slot: int) -> np.ndarray:
        """The policy's at its latest decision, until the slot is next shown anything."""
        return np.concatenate([self._observations[slot], self._recalled[slot]])


@lru_cache(32)
def _program(structure: Any, widths: tuple[int, ...], names: tuple[str, ...]) -> Callable[..., Any]:
    def decide(leaves: list[Array], row: Array) -> Array:
        policy = jax.tree.unflatten(structure, leaves)
        fresh, carry, signals, noise, observation = jnp.split(row, np.cumsum(widths)[:-1])
        tracked = np.array([names.index(signal) for signal in policy.signals], int)
        decision, carry = resume(
            policy,
            ravel_pytree(policy.start())[1](carry),
            signals.reshape(policy.repeat, -1)[:, tracked],
            fresh[0] > 0,
            observation,
            noise,
        )
        recalled = decision.inputs[len(observation) :]
        return jnp.concatenate([decision.action, ravel_pytree(carry)[0], recalled])

    return jax.jit(jax.vmap(decide, in_axes=(None, 0)))
