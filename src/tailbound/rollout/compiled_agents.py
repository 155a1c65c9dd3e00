"""A policy that is not ours, in the very episodes of a compiled environment that judge ours."""

from collections.abc import Callable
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
from tailbound.rollout.compiled import chunk_length, episode_keys, step_keys
from tailbound.rollout.graphs import GraphActor, GraphPolicy
from tailbound.rollout.seeds import Seeds, noise_seed
from tailbound.rollout.segment import Episodes
from tailbound.rollout.tally import EpisodeCounter
from tailbound.text import Say

SLOTS = 256

Decide = Callable[[list[int], Any, Any], np.ndarray]
"""From the slots in play, what all are shown, and their latest signals if any, to flat actions."""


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
        used = range(first, first + playing.sum())
        decide = (_of_graph if isinstance(agent, GraphPolicy) else _of_each)(env_info, agent, used)
        so_far, signals = zero_totals(np, env_info.totals, (SLOTS,)), None
        for step in range(env_info.horizon):
            if not (place := step % (length * repeat)):
                key, keys = next_keys(key)
            actions = decide(np.flatnonzero(playing).tolist(), jax.device_get(shown), signals)
            state, (*shown, signals, ended) = advance_all(state, actions, keys, place)
            signals = np.where(playing[:, None], np.asarray(signals, float), np.nan)
            if np.isinf(signals).any():
                raise InputError(f"At step {step + 1} of an episode, a signal is not finite.")
            lowest = np.fmin(lowest, np.fmin.reduce(signals))
            highest = np.fmax(highest, np.fmax.reduce(signals))
            so_far = record(np, env_info.totals, so_far, signals)
            if not (playing := playing & ~np.asarray(ended)).any():
                break
        totals.append(so_far.totals[: len(used)])
        counter.add(len(used))
    return Episodes(np.concatenate(totals), lowest, highest)


def _shown(env: CompiledEnv, state: Any, info: Any) -> tuple[Array, dict[str, Any]]:
    mask = {MASK: mask_of(env, state)} if hasattr(env, "action_masks") else {}
    return env.observe(state), {**info, **mask}


def _of_each(env_info: EnvInfo, agent: Any, episodes: range) -> Decide:
    acts, remembers = (
        [episode_of(agent, noise_seed(i)) for i in episodes],
        hasattr(agent, "episode"),
    )

    @users_precision()
    def decide(slots: list[int], shown: Any, signals: Any) -> np.ndarray:
        observations = np.array(shown[0], env_info.facts.observation_space.dtype)
        leaves, structure = jax.tree.flatten(shown[1])
        flat = np.zeros((SLOTS, env_info.actions.size), np.float32)
        for slot in slots:
            info = structure.unflatten([leaf[slot] for leaf in leaves]) if remembers else {}
            reward = None if signals is None else float(signals[slot, 0])
            flat[slot] = env_info.actions.flat(acts[slot](observations[slot], info, reward))
        return flat

    return decide


def _of_graph(env_info: EnvInfo, graph: Any, episodes: range) -> Decide:
    actor, masked = GraphActor(graph, env_info.signals, SLOTS), graph.interface.observations.mask

    def decide(slots: list[int], shown: Any, signals: Any) -> np.ndarray:
        parts = [shown[0], shown[1][MASK]] if masked else shown[:1]
        observations = np.hstack([part.reshape(SLOTS, -1) for part in parts])
        if signals is None:
            for slot, index in enumerate(episodes):
                actor.begin(slot, index, observations[slot])
        else:
            actor.observe(slots, observations[slots], signals[slots])
        return actor.flat_actions(slots).astype(np.float32)

    return decide
