"""Minibatch gradient descent, with Muon on hidden matrices and Adam on the rest."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray
from optax.contrib import MuonDimensionNumbers, muon

from tailbound.hardware.chunks import mean_in_chunks

Parameters = TypeVar("Parameters")
WEIGHT_DECAY, MUON_STEPS = 0.05, 5
Loss = Callable[[Parameters, Any, PRNGKeyArray], tuple[Array, dict[str, Array]]]


def _muon_axes(parameters: Any) -> Any:
    def axes(path: Any, _: Array) -> MuonDimensionNumbers | None:
        return MuonDimensionNumbers() if jax.tree_util.GetAttrKey("hidden") in path else None

    return jax.tree.map_with_path(axes, parameters)


def _optimiser(weight_decay: float = WEIGHT_DECAY, muon_steps: int = MUON_STEPS) -> Any:
    """The rate is applied afterwards, so that it can follow the share of training done."""
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        muon(
            1.0,
            ns_steps=muon_steps,
            beta=0.9,
            weight_decay=weight_decay,
            consistent_rms=0.2,
            muon_weight_dimension_numbers=_muon_axes,
        ),
    )


OPTIMISER = _optimiser()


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
    weight_decay: float = WEIGHT_DECAY,
    muon_steps: int = MUON_STEPS,
) -> tuple[Parameters, Any, dict[str, Array]]:
    """Go `passes` times through `data`, whose arrays start with the axes (steps, slots).

    An array may have further steps, which are not used: to cut them off would be a copy.
    `loss` and its metrics must be means over the rows, which it gets a chunk at a time.
    """
    steps, slots = min(x.shape[:2] for x in jax.tree.leaves(data))
    rows = jax.tree.map(lambda x: x.reshape(len(x) * slots, *x.shape[2:]), data)
    optimiser, (order_key, loss_key) = _optimiser(weight_decay, muon_steps), jax.random.split(key)
    order = _minibatch_rows(steps * slots, passes, minibatches, order_key)

    def step(carry: tuple[Any, Any], batch: tuple[Array, Array]) -> tuple[Any, dict[str, Array]]:
        def gradient_at(chosen: Array) -> Any:
            chunk = jax.tree.map(lambda x: x.at[chosen].get(mode="promise_in_bounds"), rows)
            return jax.grad(loss, has_aux=True)(carry[0], chunk, batch[1])

        gradients, metrics = mean_in_chunks(gradient_at, batch[0])
        return _stepped(optimiser, gradients, *carry, rate), metrics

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
    return *_stepped(OPTIMISER, gradients, parameters, state, rate), extras


def _stepped(
    optimiser: Any, gradients: Any, parameters: Any, state: Any, rate: Any
) -> tuple[Any, Any]:
    updates, state = optimiser.update(gradients, state, parameters)
    return jax.tree.map(lambda p, u: p + rate * u, parameters, updates), state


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
