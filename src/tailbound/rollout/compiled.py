"""Rollouts in a compiled environment."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv, as_action, mask_of, signal_vector
from tailbound.envs.info import EnvInfo
from tailbound.hardware.devices import loop_unroll, on_cpu
from tailbound.hardware.lanes import MOST_LANES, in_pieces, power_of_two_within
from tailbound.policy.policy import Carry, Decision, Policy
from tailbound.risk.totals import RunningTotals, record, zero_totals
from tailbound.rollout.faults import first_fault
from tailbound.rollout.segment import EpisodeStats, Segment, staggered_cuts

FEWEST_SLOTS_IN_A_PIECE = 128
JUDGING_DECISIONS = 50


class Slot(NamedTuple):
    """One episode in flight."""

    state: Any
    carry: Carry
    so_far: RunningTotals
    deadline: Array
    ended: Array


class Slots(NamedTuple):
    running: Slot
    spare: Any
    """A start drawn ahead for each slot. Under `vmap` a reset costs as much for one slot as for
    all, so all are drawn together, and only when a slot that has used its spare needs another."""
    has_spare: Array


class Draws(NamedTuple):
    """The randomness of decisions. It is drawn ahead, because on a CPU each draw is a slow loop."""

    noise: Array
    step_keys: PRNGKeyArray

    @classmethod
    def of(cls, policy: Policy, shape: tuple[int, ...], key: PRNGKeyArray) -> "Draws":
        noise = jax.random.normal(jax.random.split(key)[0], (*shape, policy.distribution.size))
        return cls(noise, step_keys((*shape, policy.repeat), key))


def step_keys(shape: tuple[int, ...], key: PRNGKeyArray) -> PRNGKeyArray:
    return jax.random.split(jax.random.split(key)[1], shape)


def episode_keys(key: PRNGKeyArray, index: Array) -> PRNGKeyArray:
    """That of its reset, and that of all its later draws."""
    return jax.random.split(jax.random.fold_in(key, index))


def chunk_length(env_info: EnvInfo, repeat: int) -> int:
    return min(JUDGING_DECISIONS, -(-env_info.horizon // repeat))


def start(
    env: CompiledEnv, env_info: EnvInfo, policy: Policy, slots: int, key: PRNGKeyArray
) -> Slots:
    states = jax.vmap(env.reset)(jax.random.split(key, slots))
    running = jax.vmap(partial(new_slot, env_info, policy))(states)
    cuts = jnp.asarray(staggered_cuts(slots, env_info.horizon))
    return Slots(running._replace(deadline=cuts), states, jnp.zeros(slots, bool))


def collect(
    env: CompiledEnv, env_info: EnvInfo, policy: Policy, slots: Slots, steps: int, key: PRNGKeyArray
) -> tuple[Slots, Segment, EpisodeStats]:
    """On a CPU, the slots are cut into pieces for the lanes."""
    count = len(slots.has_spare)
    pieces = math.gcd(count, MOST_LANES, power_of_two_within(count // FEWEST_SLOTS_IN_A_PIECE))
    if pieces == 1 or not on_cpu():
        slots, segment, signals = _roll(env, env_info, policy, slots, steps, key)
    else:
        parts = jax.tree.map(lambda x: x.reshape(pieces, count // pieces, *x.shape[1:]), slots)
        parts, *rows = in_pieces(
            lambda part: _roll(env, env_info, policy, part[0], steps, part[1]),
            (parts, jax.random.split(key, pieces)),
        )
        slots = jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), parts)
        segment, signals = jax.tree.map(lambda x: jnp.concatenate([*x], axis=1), rows)
    finite = jnp.isfinite(segment.inputs.sum(axis=-1))[:-1]  # far quicker than a test of each
    fault = first_fault(segment.before.steps[:-1], finite, signals)
    signals = jnp.where(jnp.isnan(signals), 0, signals).reshape(-1, len(env_info.signals))
    stats = EpisodeStats(
        segment.after,
        segment.whole,
        signals.min(axis=0),
        signals.max(axis=0),
        omitted=jnp.zeros(len(env_info.signals), bool),
        fault=fault,
    )
    return slots, segment, stats


def _roll(
    env: CompiledEnv, env_info: EnvInfo, policy: Policy, slots: Slots, steps: int, key: PRNGKeyArray
) -> tuple[Slots, Segment, Array]:
    count = len(slots.has_spare)

    def decision(slots: Slots, drawn: tuple[Draws, PRNGKeyArray]) -> tuple[Slots, Any]:
        draws, reset_key = drawn
        moved, decided, signals, _ = jax.vmap(partial(advance, env, env_info, policy))(
            slots.running, draws
        )
        spare, has_spare = jax.lax.cond(
            jnp.any(moved.ended & ~slots.has_spare),
            lambda: (
                jax.vmap(env.reset)(jax.random.split(reset_key, count)),
                jnp.ones(count, bool),
            ),
            lambda: (slots.spare, slots.has_spare),
        )
        running = jax.vmap(partial(_restart_if_ended, env_info, policy))(moved, spare)
        whole = moved.ended & (
            (moved.deadline == env_info.horizon) | (moved.so_far.steps < moved.deadline)
        )
        row = Segment(
            inputs=decided.inputs,
            before=slots.running.so_far,
            samples=decided.sample,
            log_probabilities=decided.log_probability,
            rewards=jnp.nansum(signals[..., 0], axis=1),
            after=moved.so_far.totals,
            ended=moved.ended,
            whole=whole,
        )
        return Slots(running, spare, has_spare & ~moved.ended), (row, signals)

    keys = jax.random.split(key, steps + 1)
    drawn = Draws.of(policy, (steps, count), keys[0]), keys[1:]
    slots, (segment, signals) = jax.lax.scan(decision, slots, drawn)
    last = slots.running
    last_inputs = jax.vmap(policy.inputs)(
        last.carry, jax.vmap(partial(_observe, env, policy))(last.state)
    )
    inputs, before = jax.tree.map(
        lambda rows, row: jnp.concatenate([rows, row[None]]),
        (segment.inputs, segment.before),
        (last_inputs, last.so_far),
    )
    return slots, segment._replace(inputs=inputs, before=before), signals


def _observe(env: CompiledEnv, policy: Policy, state: Any) -> Array:
    flat = jnp.ravel(env.observe(state)).astype(jnp.float32)
    return jnp.concatenate([flat, mask_of(env, state)]) if policy.observations.mask else flat


def new_slot(env_info: EnvInfo, policy: Policy, state: Any) -> Slot:
    so_far = zero_totals(jnp, env_info.totals)
    return Slot(state, policy.start(), so_far, jnp.int32(env_info.horizon), jnp.bool(False))


def _restart_if_ended(env_info: EnvInfo, policy: Policy, slot: Slot, spare: Any) -> Slot:
    return jax.tree.map(partial(jnp.where, slot.ended), new_slot(env_info, policy, spare), slot)


def advance(
    env: CompiledEnv, env_info: EnvInfo, policy: Policy, slot: Slot, draws: Draws
) -> tuple[Slot, Decision, Array, Any]:
    """One decision, held for `repeat` steps, with the signals and the state after each.

    Signals after the episode's end are NaN.
    """
    decision, carry = policy.decide(slot.carry, _observe(env, policy, slot.state), draws.noise)
    action = as_action(policy.actions, decision.action)
    tracked = np.array([env_info.signals.index(signal) for signal in policy.signals], int)

    def step(slot: Slot, key: PRNGKeyArray) -> tuple[Slot, Any]:
        state, reward, terminated, info = env.step(slot.state, action, key)
        signals = jnp.where(slot.ended, jnp.nan, signal_vector(env_info.signals, reward, info))
        so_far = record(jnp, env_info.totals, slot.so_far, signals)
        so_far = so_far._replace(steps=so_far.steps - slot.ended)
        ended = slot.ended | jnp.asarray(terminated, bool) | (so_far.steps >= slot.deadline)
        carry = policy.track(slot.carry, signals[tracked])
        return Slot(state, carry, so_far, slot.deadline, ended), (signals, state)

    slot, (signals, states) = jax.lax.scan(
        step, slot._replace(carry=carry), draws.step_keys, unroll=loop_unroll(policy.repeat)
    )
    return slot, decision, signals, states
