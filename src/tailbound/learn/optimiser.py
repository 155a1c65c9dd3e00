"""Gradient descent, with Muon on hidden matrices and Adam on the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray
from optax.contrib import scale_by_muon

from tailbound.hardware.chunks import mean_in_chunks

Metrics = dict[str, Array]
type Loss[Parameters] = Callable[[Parameters, Any, PRNGKeyArray], tuple[Array, Metrics]]


class AdamState(NamedTuple):
    steps: Array
    momentum: Any
    variance: Any

    @classmethod
    def init(cls, parameters: Any) -> "AdamState":
        return cls(jnp.int32(0), *[optax.tree.zeros_like(parameters)] * 2)


class MuonState(NamedTuple):
    steps: Array
    momentum: Any
    coefficients: Array


class OptimiserState(NamedTuple):
    """Checkpoints hold this and not Optax's state, whose names may change with its version."""

    matrices: MuonState
    rest: AdamState


@dataclass(frozen=True)
class Optimiser:
    """Clips the gradient to a norm of 1, and scales Muon's steps to the size of Adam's.

    The rate is an argument of each step, so that it can follow the share of training done.
    """

    weight_decay: float = 0.05
    muon_steps: int = 5
    passes: int = 1
    minibatches: int = 1

    def init(self, parameters: Any) -> OptimiserState:
        matrices, rest = _matrices_and_rest(parameters)
        new: Any = scale_by_muon().init(matrices)
        return OptimiserState(MuonState(new.count, new.mu, new.ns_coeffs), AdamState.init(rest))

    def step[Parameters](
        self, gradients: Any, parameters: Parameters, state: OptimiserState, rate: Any
    ) -> tuple[Parameters, OptimiserState]:
        gradients, _ = optax.clip_by_global_norm(1.0).update(gradients, optax.EmptyState())
        (matrices, rest), weights = _matrices_and_rest(gradients), _matrices_and_rest(parameters)[0]
        matrices, for_matrices = muon(matrices, state.matrices, self.muon_steps)
        rest, for_rest = adam(rest, state.rest, nesterov=True)
        uphill = eqx.combine(optax.tree.add_scale(matrices, self.weight_decay, weights), rest)
        parameters = jax.tree.map(lambda p, u: p + rate * -u, parameters, uphill)
        return parameters, OptimiserState(for_matrices, for_rest)

    def fit[Parameters](
        self,
        loss: Loss[Parameters],
        parameters: Parameters,
        state: OptimiserState,
        data: Any,
        rate: Any,
        key: PRNGKeyArray,
    ) -> tuple[Parameters, OptimiserState, Metrics]:
        """Make `passes` epochs through `data`, whose arrays start with the axes (steps, slots).

        An array may have further steps, which are not used: to cut them off would be a copy.
        `loss` and its metrics must be means over the rows, which it gets a chunk at a time.
        """
        steps, slots = min(x.shape[:2] for x in jax.tree.leaves(data))
        rows = jax.tree.map(lambda x: x.reshape(len(x) * slots, *x.shape[2:]), data)
        order_key, loss_key = jax.random.split(key)
        order = _minibatch_rows(steps * slots, self.passes, self.minibatches, order_key)

        def step(carry: tuple[Any, Any], batch: tuple[Array, Array]) -> tuple[Any, Metrics]:
            def gradient_at(chosen: Array) -> Any:
                chunk = jax.tree.map(lambda x: x.at[chosen].get(mode="promise_in_bounds"), rows)
                return jax.grad(loss, has_aux=True)(carry[0], chunk, batch[1])

            gradients, metrics = mean_in_chunks(gradient_at, batch[0])
            return self.step(gradients, *carry, rate), metrics

        batches = (order, jax.random.split(loss_key, len(order)))
        (parameters, state), metrics = jax.lax.scan(step, (parameters, state), batches)
        return parameters, state, jax.tree.map(jnp.mean, metrics)


def muon(gradients: Any, state: MuonState, iterations: int) -> tuple[Any, MuonState]:
    """The momentum of each matrix, orthogonalised, and scaled to a root mean square of 0.2."""
    axes = partial(jax.tree.map, lambda _: optax.contrib.MuonDimensionNumbers())
    transform: Any = scale_by_muon(ns_steps=iterations, beta=0.9, weight_dimension_numbers=axes)
    directions, new = transform.update(gradients, optax.contrib.MuonState(*state))
    return jax.tree.map(lambda u: jnp.sqrt(max(u.shape)) * 0.2 * u, directions), MuonState(*new)


def adam(gradients: Any, state: AdamState, nesterov: bool = False) -> tuple[Any, AdamState]:
    """The momentum over its root mean square (Kingma and Ba, 2015)."""
    transform: Any = optax.scale_by_adam(nesterov=nesterov)
    directions, new = transform.update(gradients, optax.ScaleByAdamState(*state))
    return directions, AdamState(*new)


def _matrices_and_rest(tree: Any) -> tuple[Any, Any]:
    name = jax.tree_util.GetAttrKey("hidden")
    return eqx.partition(tree, jax.tree.map_with_path(lambda path, _: name in path, tree))


def _minibatch_rows(rows: int, passes: int, minibatches: int, key: PRNGKeyArray) -> Array:
    """Each run of neighbouring rows is dealt round the minibatches, starting at a random one.

    A full shuffle is a sort, which on a CPU costs as much as the gradients do.
    """
    minibatches = min(minibatches, rows)
    size = rows // minibatches
    if passes == 1:  # neighbours are in different slots, and so independent already
        return jnp.arange(size * minibatches).reshape(size, minibatches).T
    turns = jax.random.randint(key, (passes, 1, size + 1), 0, rows)
    places = (turns[..., 1:] + jnp.arange(minibatches)[:, None]) % minibatches
    # The first turn moves all the runs, so that the rows left over differ from pass to pass.
    dealt = (turns[..., :1] + jnp.arange(size) * minibatches + places) % rows
    return dealt.reshape(passes * minibatches, size)
