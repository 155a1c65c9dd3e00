"""Gymnax, Brax and MuJoCo Playground environments as compiled ones. None is imported here.

We reset each episode from a fresh key, and use nothing that follows its end. So an autoreset,
which in Brax would repeat a slot's first state, plays no part.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv, Step
from tailbound.envs.host.dialects import layers_of
from tailbound.errors import InputError

BRAX_HORIZON = 1000
"""What `brax.envs.create` gives a task that names none."""


def adapted(env: Any) -> CompiledEnv | None:
    first: Any
    first, *params = env if type(env) is tuple and len(env) == 2 else [env]
    if hasattr(first, "default_params"):
        return Gymnax(first, params[0] if params else first.default_params)
    return Brax(env) if hasattr(env, "action_size") and hasattr(env, "step") else None


class Gymnax:
    def __init__(self, env: Any, params: Any) -> None:
        self.unwrapped, self._params, self.horizon = env, params, int(params.max_steps_in_episode)
        self.observation_space, self.action_space = (
            _observed(self),
            _space(env.action_space(params)),
        )

    def reset(self, key: PRNGKeyArray) -> Any:
        return self.unwrapped.reset(key, self._params)

    def observe(self, state: Any) -> Array:
        return _flat(state[0])

    def step(self, state: Any, action: Array, key: PRNGKeyArray) -> Step:
        """Before Gymnax 1.0 there was one flag for the end, and not two."""
        observation, after, reward, *ends, info = self.unwrapped.step(
            key, state[1], action, self._params
        )
        return Step(_like(state, (observation, after)), reward, jnp.any(jnp.array(ends)), info)


class Brax:
    """Playground's environments have the same interface. Signals are in `metrics` or `info`."""

    def __init__(self, env: Any) -> None:
        if any("Vmap" in type(layer).__name__ for layer in layers_of(env)):
            raise InputError("This Brax environment is batched. Make it without a batch_size.")
        limited = env if hasattr(env, "episode_length") else getattr(env, "_config", None)
        length = getattr(limited, "episode_length", BRAX_HORIZON)
        self._env, self.unwrapped = env, getattr(env, "unwrapped", env)
        self.horizon = -(-int(length) // getattr(env, "action_repeat", 1))
        self.observation_space = _observed(self)
        self.action_space = spaces.Box(-1, 1, (env.action_size,))

    def reset(self, key: PRNGKeyArray) -> Any:
        return self._env.reset(jax.random.key_data(key))  # they take the shape of a key for a batch

    def observe(self, state: Any) -> Array:
        """What Playground keeps for a critic would not be there in service."""
        privileged = isinstance(state.obs, Mapping) and "privileged_state" in state.obs
        return _flat(state.obs["state"] if privileged else state.obs)

    def step(self, state: Any, action: Array, key: PRNGKeyArray) -> Step:
        after = self._env.step(jax.tree.map(lambda x: x, state), action)  # it writes in its dicts
        return Step(_like(state, after), after.reward, after.done > 0, _numbers(after))


def _numbers(state: Any) -> dict[str, Any]:
    both = {**state.info, **state.metrics}
    return {k: v for k, v in both.items() if isinstance(v, Mapping | Array | float | int)}


def _observed(env: Any) -> spaces.Box:
    first = jax.eval_shape(lambda: env.observe(env.reset(jax.random.key(0))))
    return spaces.Box(-np.inf, np.inf, first.shape)


def _flat(observation: Any) -> Array:
    """One array keeps its shape, so that an image stays one."""
    leaves = [jnp.asarray(leaf, jnp.float32) for leaf in jax.tree.leaves(observation)]
    return leaves[0] if len(leaves) == 1 else jnp.concatenate([*map(jnp.ravel, leaves)])


def _like(before: Any, after: Any) -> Any:
    """A loop must end each turn with the types that it began with."""
    return jax.tree.map(lambda old, new: jnp.asarray(new, jnp.result_type(old)), before, after)


def _space(space: Any) -> spaces.Space:
    if hasattr(space, "n"):
        return spaces.Discrete(space.n)
    if hasattr(space, "low"):
        low, high = (
            np.broadcast_to(np.float32(end), space.shape) for end in (space.low, space.high)
        )
        return spaces.Box(low, high)
    if isinstance(space.spaces, Mapping):
        return spaces.Dict({key: _space(part) for key, part in space.spaces.items()})
    return spaces.Tuple([*map(_space, space.spaces)])
