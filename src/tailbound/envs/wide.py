"""A user's compiled environment under `jax_enable_x64`: it keeps 64 bits, and we keep 32."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv, Step
from tailbound.envs.geometry import Geometry
from tailbound.envs.tabular import Tabular
from tailbound.hardware.precision import user_wants_64_bits, users_precision
from tailbound.hardware.wide import in_64_bits, is_wide, packed, unpacked


def as_precise_as_asked(env: CompiledEnv) -> CompiledEnv:
    """Our own tasks stay in 32 bits, so that a seed gives one run under either setting."""
    ours = isinstance(env, Tabular) or type(env).__module__.startswith("tailbound.")
    return Wide(env) if user_wants_64_bits() and not ours else env


class Wide:
    """The state loses no bit. What we learn from is rounded to float32, as it always is."""

    def __init__(self, env: Any) -> None:
        self._env, self.horizon = env, env.horizon
        self.observation_space, self.action_space = env.observation_space, env.action_space
        if hasattr(env, "draw"):
            self.draw = users_precision()(lambda axes, states: env.draw(axes, unpacked(states)))
        if hasattr(env, "action_masks"):
            self.action_masks = partial(_rounded_call, lambda s: env.action_masks(unpacked(s)))
        if isinstance(env, Geometry):
            self.sample_initial = partial(_rounded_call, env.sample_initial)
            self.sample_unsafe = partial(_rounded_call, env.sample_unsafe)
            self.reward_of = _differentiable(env.reward_of)

    def reset(self, key: PRNGKeyArray) -> Any:
        return in_64_bits(lambda key: packed(self._env.reset(key)), key)

    def observe(self, state: Any) -> Array:
        return _rounded_call(lambda state: self._env.observe(unpacked(state)), state)

    def step(self, state: Any, action: Array, key: PRNGKeyArray) -> Step:
        return in_64_bits(self._step, state, action, key)

    def _step(self, state: Any, action: Array, key: PRNGKeyArray) -> Step:
        if self.action_space.dtype == np.float64:
            action = action.astype(np.float64)
        before = unpacked(state)
        after, *outcome = self._env.step(before, action, key)
        return Step(packed(jax.tree.map(_as_before, after, before)), *_rounded(outcome))


def _as_before(after: Any, before: Array) -> Any:
    """Code that was written for 32 bits often starts in those, and drifts to 64 in a step."""
    alike = (jnp.floating, jnp.integer)
    after = jnp.asarray(after)
    drifted = any(all(jnp.issubdtype(x.dtype, kind) for x in (after, before)) for kind in alike)
    return after.astype(before.dtype) if drifted else after


def _rounded(tree: Any) -> Any:
    arrays = jax.tree.map(jnp.asarray, tree)
    return jax.tree.map(lambda x: x.astype(np.float32) if is_wide(x) else x, arrays)


def _rounded_call(function: Any, *arguments: Any) -> Any:
    return in_64_bits(lambda *arguments: _rounded(function(*arguments)), *arguments)


def _differentiable(function: Any) -> Any:
    """Give a gradient to a function whose result is one number."""

    def gradients(arguments: tuple[Array, ...], slope: Array) -> tuple[Array, ...]:
        each = jax.grad(lambda arguments: function(*arguments))
        return tuple(slope * part for part in _rounded_call(each, arguments))

    call = jax.custom_vjp(lambda *arguments: _rounded_call(function, *arguments))
    call.defvjp(lambda *arguments: (call(*arguments), arguments), gradients)
    return call
