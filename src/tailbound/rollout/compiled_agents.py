"""A policy that is not ours, in the very episodes of a compiled environment that judge ours."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv, as_action, mask_of, signal_vector
from tailbound.envs.host.controllers import episode_of
from tailbound.envs.host.dialects import MASK
from tailbound.envs.info import EnvInfo
from tailbound.errors import InputError
from tailbound.hardware.precision import users_precision
from tailbound.risk.totals import record, zero_totals
from tailbound.rollout.compiled import step_keys
from tailbound.rollout.compiled_backend import chunk_length, episode_keys
from tailbound.rollout.seeds import Seeds, noise_seed
from tailbound.rollout.segment import Episodes
from tailbound.rollout.tally import EpisodeCounter
from tailbound.text import Say

SLOTS = 256


def play_compiled(
    env_info: EnvInfo, agent: Any, episodes: int, seeds: Seeds, repeat: int, say: Say
) -> Episodes:
    """The environments step together. `repeat` is our policy's, which lays out their keys."""
    env: Any = env_info.factory.compiled
    length, counter = chunk_length(env_info, repeat), EpisodeCounter(episodes, say)

    @jax.jit
    @jax.vmap
    def begin(index: Array) -> Any:
        reset_key, key = episode_keys(seeds.key(), index)
        return (state := env.reset(reset_key)), key, _shown(env, state, {})

    @jax.jit
    @jax.vmap
    def next_keys(key: PRNGKeyArray) -> Any:
        key, now = jax.random.split(key)
        return key, step_keys((length, repeat), now).ravel()

    def advance(state: Any, action: Array, keys: PRNGKeyArray, place: Array) -> Any:
        step = env.step(state, as_action(env_info.actions, action), keys[place])
        signals = signal_vector(env_info.signals, step.reward, step.info)
        ended = jnp.asarray(step.terminated, bool)
        return step.state, (*_shown(env, step.state, step.info), signals, ended)

    advance_all, totals = jax.jit(jax.vmap(advance, (0, 0, 0, None))), []
    lowest, highest = np.zeros((2, len(env_info.signals)))
    for first in range(0, episodes, SLOTS):
        state, key, shown = begin(np.arange(first, first + SLOTS))
        playing, keys = np.arange(SLOTS) < episodes - first, None
        acts = {i: episode_of(agent, noise_seed(first + i)) for i in range(playing.sum())}
        so_far, rewards = zero_totals(np, env_info.totals, (SLOTS,)), None
        for step in range(env_info.horizon):
            if not (place := step % (length * repeat)):
                key, keys = next_keys(key)
            actions = _actions(env_info, agent, acts, playing, jax.device_get(shown), rewards)
            state, (*shown, signals, ended) = advance_all(state, actions, keys, place)
            signals = np.where(playing[:, None], np.asarray(signals, float), np.nan)
            if np.isinf(signals).any():
                raise InputError(f"At step {step + 1} of the baseline, a signal is not finite.")
            lowest = np.fmin(lowest, np.fmin.reduce(signals))
            highest = np.fmax(highest, np.fmax.reduce(signals))
            so_far, rewards = record(np, env_info.totals, so_far, signals), signals[:, 0]
            if not (playing := playing & ~np.asarray(ended)).any():
                break
        totals.append(so_far.totals[: len(acts)])
        counter.add(len(acts))
    return Episodes(np.concatenate(totals), lowest, highest)


def _shown(env: CompiledEnv, state: Any, info: Any) -> tuple[Array, dict[str, Any]]:
    mask = {MASK: mask_of(env, state)} if hasattr(env, "action_masks") else {}
    return env.observe(state), {**info, **mask}


@users_precision()
def _actions(
    env_info: EnvInfo, agent: Any, acts: dict[int, Any], playing: Any, shown: Any, rewards: Any
) -> np.ndarray:
    observations = np.array(shown[0], env_info.facts.observation_space.dtype)
    (leaves, structure), remembers = jax.tree.flatten(shown[1]), hasattr(agent, "episode")
    flat = np.zeros((SLOTS, env_info.actions.size), np.float32)
    for slot in np.flatnonzero(playing).tolist():
        info = structure.unflatten([leaf[slot] for leaf in leaves]) if remembers else {}
        reward = None if rewards is None else float(rewards[slot])
        flat[slot] = env_info.actions.flat(acts[slot](observations[slot], info, reward))
    return flat
