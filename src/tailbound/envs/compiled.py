"""The compiled environment: pure JAX functions on one instance, which we `vmap` and `scan`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from tailbound.envs.actions import Actions
from tailbound.envs.host.dialects import MASK
from tailbound.envs.signals import look_up, names_in, never_reported, not_a_number, two_returns
from tailbound.errors import InputError
from tailbound.hardware.keys import as_numbers
from tailbound.risk.totals import Total, signals_of


class Step(NamedTuple):
    state: Any
    reward: Array
    terminated: Array
    info: Mapping[str, Any]


@runtime_checkable
class CompiledEnv(Protocol):
    """The state is any pytree of arrays. The caller counts steps and stops at `horizon`.

    `observe` is apart from `step` so that, under action repeat, costly sensors are computed
    only when the policy looks at them. It may also have `action_masks(state)`.
    """

    @property
    def observation_space(self) -> spaces.Box: ...
    @property
    def action_space(self) -> spaces.Space: ...
    @property
    def horizon(self) -> int: ...
    def reset(self, key: PRNGKeyArray, /) -> Any: ...
    def observe(self, state: Any, /) -> Array: ...
    def step(self, state: Any, action: Array, key: PRNGKeyArray, /) -> Step: ...


def signal_vector(signals: Sequence[str], reward: Array, info: Any) -> Float[Array, " signals"]:
    """NaN means "not reported" downstream, so the environment's own NaN is passed on as ∞."""
    values = [jnp.asarray(look_up(signal, reward, info), jnp.float32) for signal in signals]
    vector = jnp.stack([value.reshape(()) for value in values])
    return jnp.where(jnp.isnan(vector), jnp.inf, vector)


def check_compiled(
    env: CompiledEnv,
    actions: Actions,
    signals: Sequence[str],
    limited: Sequence[Total],
    maskable: bool,
) -> bool:
    """Trace one step, to see that it reports what is asked for. It gives whether it has a mask."""
    masked = maskable and hasattr(env, "action_masks")

    def trace() -> None:
        key = jax.random.key(0)
        state = env.reset(key)
        if (shape := env.observe(state).shape) != env.observation_space.shape:
            raise InputError(
                f"`observe` gives the shape {shape}, but `observation_space` is "
                f"{env.observation_space}. Make them agree."
            )
        _, reward, _, info = env.step(state, _any_action(actions), key)
        if (masked and mask_of(env, state).size != sum(actions.counts)) or (
            maskable and not masked and MASK in info
        ):
            raise InputError(
                "A compiled environment gives its legal actions by a method action_masks(state), "
                f"here as {sum(actions.counts)} flags. Add or correct that."
            )
        if "return" in signals_of(limited) and info.get("return", reward) is not reward:
            raise two_returns()
        for signal in signals:
            value = look_up(signal, reward, info)
            if value is None:
                raise never_reported(signal, names_in(info), "of this environment")
            if isinstance(value, Mapping) or jnp.size(value) != 1:
                raise not_a_number(signal, value)

    jax.eval_shape(trace)
    return masked


def mask_of(env: Any, state: Any) -> Float[Array, " flags"]:
    flags = jax.tree.leaves(env.action_masks(state))
    return (jnp.concatenate([jnp.ravel(part) for part in flags]) > 0).astype(jnp.float32)


def as_action(actions: Actions, flat: Array) -> Any:
    """In the space's own structure, and in 32 bits."""
    return actions.nested(
        flat, lambda part, dtype: part if np.dtype(dtype).kind == "f" else part.astype(jnp.int32)
    )


def require_pure(env: CompiledEnv, twin: CompiledEnv, actions: Actions) -> None:
    """What is drawn without the key is drawn once, and a verdict would be on that draw alone."""

    def program(env: CompiledEnv) -> list[Any]:
        def episode(key: PRNGKeyArray, action: Array) -> Any:
            state = env.reset(key)
            step = env.step(state, action, key)
            return env.observe(state), [x for x in jax.tree.leaves(step) if not isinstance(x, str)]

        traced = jax.make_jaxpr(episode)(jax.random.key(0), _any_action(actions))
        constants = [as_numbers(constant).tobytes() for constant in traced.consts]
        return [re.sub(r"0x[0-9a-f]+", "", str(traced)), *constants]

    if program(env) != program(twin):
        raise InputError(
            "This compiled environment is another each time that it is made or traced, so a "
            "verdict would be on one draw. Draw from the key of `reset` or `step`, or give the "
            "generator that it uses a fixed seed."
        )


def _any_action(actions: Actions) -> Any:
    return as_action(actions, jnp.zeros(actions.size))
