"""Minibatch gradient descent, with Muon on hidden matrices and Adam on the rest."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray
from optax.contrib import MuonDimensionNumbers, muon

Parameters = TypeVar("Parameters")
Loss = Callable[[Parameters, Any, PRNGKeyArray], tuple[Array, dict[str, Array]]]


def _muon_axes(parameters: Any) -> Any:
    def axes(path: Any, _: Array) -> MuonDimensionNumbers | None:
        return MuonDimensionNumbers() if jax.tree_util.GetAttrKey("hidden") in path else None

    return jax.tree.map_with_path(axes, parameters)


# The rate is applied in `descend`, so that it can follow the share of training done.
OPTIMISER: Any = optax.chain(
    optax.clip_by_global_norm(1.0),
    muon(
        1.0,
        beta=0.9,
        weight_decay=0.05,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=_muon_axes,
    ),
)


def descend(
    loss: Loss[Parameters],
    parameters: Parameters,
    optimiser_state: Any,
    data: Any,
    *,
    rate: Any,
    passes: int,
    minibatches: int,
    key: PRNGKeyArray,
) -> tuple[Parameters, Any, dict[str, Array]]:
    """Go `passes` times through `data`, whose arrays start with the axes (steps, slots).

    `rate` is one number, or one for each part of `parameters`.
    """
    steps, slots = jax.tree.leaves(data)[0].shape[:2]
    rows = jax.tree.map(lambda x: x.reshape(steps * slots, *x.shape[2:]), data)
    order_key, loss_key = jax.random.split(key)
    order = _minibatch_rows(steps * slots, passes, minibatches, order_key)

    def step(carry: tuple[Any, Any], batch: tuple[Array, Array]) -> tuple[Any, dict[str, Array]]:
        parameters, state = carry
        minibatch = jax.tree.map(lambda x: x[batch[0]], rows)
        parameters, state, metrics = step_down(
            lambda parameters: loss(parameters, minibatch, batch[1]), parameters, state, rate
        )
        return (parameters, state), metrics

    batches = (order, jax.random.split(loss_key, len(order)))
    (parameters, optimiser_state), metrics = jax.lax.scan(
        step, (parameters, optimiser_state), batches
    )
    return parameters, optimiser_state, jax.tree.map(jnp.mean, metrics)


def step_down(
    loss: Callable[[Parameters], tuple[Array, Any]], parameters: Parameters, state: Any, rate: Any
) -> tuple[Parameters, Any, Any]:
    """One step: the parameters, the optimiser's state, and what `loss` gave beside its value."""
    gradients, extras = jax.grad(loss, has_aux=True)(parameters)
    updates, state = OPTIMISER.update(gradients, state, parameters)
    return jax.tree.map(_moved, rate, parameters, updates), state, extras


def _moved(rate: Array, parameters: Any, updates: Any) -> Any:
    return jax.tree.map(lambda p, u: p + rate * u, parameters, updates)


def _minibatch_rows(rows: int, passes: int, minibatches: int, key: PRNGKeyArray) -> Array:
    minibatches = min(minibatches, rows)
    used = rows - rows % minibatches
    if passes == 1:
        # Slots are independent already, and a shuffle costs as much as a forward pass.
        return jnp.arange(used).reshape(-1, minibatches).T
    shuffled = jax.vmap(lambda key: jax.random.permutation(key, rows))(
        jax.random.split(key, passes)
    )
    return shuffled[:, :used].reshape(passes * minibatches, -1)
