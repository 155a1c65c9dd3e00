"""The backend of a compiled environment: a round or a batch of episodes is one program."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv, as_action
from tailbound.envs.entries import numbers_in
from tailbound.envs.info import EnvInfo
from tailbound.hardware.keys import as_numbers, is_key
from tailbound.hardware.program import RUN_ONCE, Program
from tailbound.policy.policy import Policy
from tailbound.risk.totals import record, zero_totals
from tailbound.rollout.compiled import (
    JUDGING_DECISIONS,
    Draws,
    Slot,
    advance,
    chunk_length,
    collect,
    episode_keys,
    new_slot,
    start,
)
from tailbound.rollout.compiled_agents import play_compiled
from tailbound.rollout.faults import first_fault, require_no_fault
from tailbound.rollout.graphs import GraphPolicy
from tailbound.rollout.rounds import Round, RoundSpec, Trainer, is_finite, keys_at, strongly_typed
from tailbound.rollout.seeds import Seeds
from tailbound.rollout.segment import Episodes, Samples
from tailbound.rollout.trajectory import Trajectory, running_totals

JUDGING_SLOTS = 1024
MOST_NUMBERS = 2**28
"""A replay holds at most this many numbers of states at once."""


class CompiledBackend:
    """It trains in `slots`. Each judged episode has its own key, so their batch changes nothing."""

    processes = 1

    def __init__(self, env_info: EnvInfo, env: CompiledEnv, slots: int) -> None:
        self.env_info, self._env, self._slots = env_info, env, slots
        self._begin_all = Program(jax.vmap(self._begin, (None, None, 0)))
        self._advance_all = Program(self._judged_chunk)

    def start(self, policy: Policy, seeds: Seeds) -> Any:
        def started(policy: Policy, key: PRNGKeyArray) -> Any:
            key = keys_at(key, -1)[1]
            return strongly_typed(start(self._env, self.env_info, policy, self._slots, key))

        return Program(started, RUN_ONCE)(policy, seeds.key())

    def trainer(self, spec: RoundSpec) -> Trainer:
        def round_of(state: Any, slots: Any, aims: Any, index: Array, seed: Array) -> Any:
            def iterate(carry: tuple[Any, Any], iteration: Array) -> tuple[Any, Any]:
                keys = keys_at(jax.random.wrap_key_data(seed), iteration)
                policy, length = spec.policy_of(carry[0]), spec.segment_length
                slots, segment, stats = collect(
                    self._env, self.env_info, policy, carry[1], length, keys[1]
                )
                state, metrics = spec.update(carry[0], segment, aims, iteration, keys[0])
                return (state, slots), (stats, metrics)

            iterations = index * spec.iterations + np.arange(spec.iterations)
            (state, slots), seen = jax.lax.scan(iterate, (state, slots), iterations)
            return *strongly_typed((state, slots)), *seen, is_finite(jnp, state)

        program, first = Program(round_of, lanes=spec.lanes), True
        seed = as_numbers(spec.seeds.key())  # plain numbers are quicker to pass than a key

        def train(state: Any, slots: Any, aims: Any, index: int) -> Round:
            nonlocal first
            if first:  # what will judge is compiled meanwhile, on threads of its own
                program.prepare(state, slots, aims, index, seed)
                self._prepare_to_play(spec.policy_of(state))
                first = False
            state, slots, *results = program(state, slots, aims, index, seed)
            return Round(state, slots, *jax.tree.map(np.asarray, results))

        return train

    def play(self, agent: Policy | GraphPolicy, episodes: int, seeds: Seeds) -> Episodes:
        if isinstance(agent, GraphPolicy):
            return play_compiled(self.env_info, agent, episodes, seeds, agent.held, lambda _: None)
        env_info, key, totals = self.env_info, seeds.key(), []
        lowest, highest = np.zeros((2, len(env_info.signals)))
        for first in range(0, episodes, JUDGING_SLOTS):
            used = min(JUDGING_SLOTS, episodes - first)
            slot, keys = self._begin_all(agent, key, np.arange(first, first + JUDGING_SLOTS))
            so_far = zero_totals(np, env_info.totals, (used,))
            while not np.asarray(slot.ended)[:used].all():
                slot, keys, signals, fault = self._advance_all(agent, slot, keys)
                require_no_fault(env_info, fault)
                signals = np.asarray(signals, np.float64)[:used]  # totals are summed in float64
                lowest = np.fmin(lowest, np.fmin.reduce(np.fmin.reduce(signals)))
                highest = np.fmax(highest, np.fmax.reduce(np.fmax.reduce(signals)))
                for step in signals.swapaxes(0, 1):
                    so_far = record(np, env_info.totals, so_far, step)
            totals.append(so_far.totals)
        return Episodes(np.concatenate(totals), lowest, highest)

    def sample(self, agent: Policy, episodes: int, seeds: Seeds) -> Samples:
        return Samples(self.play(agent, episodes, seeds))

    def replay(
        self, policy: Policy, seeds: Seeds, indices: Sequence[int], as_judged: bool
    ) -> list[Trajectory]:
        """Another batch size than the verdict's would round otherwise, and drift off."""
        names = tuple(dict.fromkeys([*self.env_info.signals, *self._reported(policy)]))
        telling = CompiledBackend(self.env_info.configured(signals=names), self._env, 1)

        def chunk(policy: Policy, slot: Slot, key: PRNGKeyArray) -> Any:
            slot, key, (_, decided, signals, states) = telling._chunk(policy, slot, key)
            seen = (
                decided.inputs[:, None],
                decided.action[:, None],
                signals,
                states if self.env_info.draw else None,
            )
            return slot, key, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), seen)

        def wanted(tree: Any) -> Any:
            return jax.tree.map(lambda part: np.array(as_numbers(part)[: len(indices)]), tree)

        state = jax.tree.leaves(jax.eval_shape(self._env.reset, seeds.key()))
        kept = max(sum(part.size for part in state) * policy.repeat * JUDGING_DECISIONS, 1)
        size = max(len(indices), as_judged * min(JUDGING_SLOTS, MOST_NUMBERS // kept))
        begin = jax.jit(jax.vmap(self._begin, (None, None, 0)))
        advance_all = jax.jit(jax.vmap(chunk, (None, 0, 0)))
        slot, keys = begin(policy, seeds.key(), np.resize(indices, size))
        starts, chunks = jax.tree.map(lambda part: part[:, None], wanted(slot.state)), []
        while not np.asarray(slot.ended).all():
            slot, keys, seen = advance_all(policy, slot, keys)
            chunks.append(wanted(seen))
        inputs, actions, signals, states = jax.tree.map(_joined, *chunks)
        states = None if states is None else jax.tree.map(_joined, starts, states)
        return [
            Trajectory(
                inputs[row, : -(-steps // policy.repeat)],
                running_totals(self.env_info, signals[row, :steps]),
                actions[row, : -(-steps // policy.repeat)],
                dict(zip(names, signals[row, :steps].T.astype(float), strict=True)),
                jax.tree.map(lambda part, row=row, steps=steps: part[row, : steps + 1], states),
            )
            for row, steps in enumerate(wanted(slot.so_far.steps).astype(int))
        ]

    def _reported(self, policy: Policy) -> list[str]:
        """The name of every number in `info`."""

        def as_number(leaf: Any) -> Any:
            return None if isinstance(leaf, str) or is_key(jnp.asarray(leaf)) else leaf

        def info(key: PRNGKeyArray) -> Any:
            action = as_action(policy.actions, jnp.zeros(policy.actions.size))
            given = self._env.step(self._env.reset(key), action, key).info
            return dict(jax.tree.map(as_number, given))

        shapes = jax.eval_shape(info, jax.random.key(0))
        return list(numbers_in(jax.tree.map(lambda x: np.zeros(x.shape), shapes)))

    def _prepare_to_play(self, policy: Policy) -> None:
        arguments = policy, jax.eval_shape(jax.random.key, 0), np.arange(JUDGING_SLOTS)
        self._begin_all.prepare(*arguments)
        self._advance_all.prepare(policy, *self._begin_all.shapes(*arguments))

    def _begin(self, policy: Policy, key: PRNGKeyArray, index: Array) -> tuple[Slot, PRNGKeyArray]:
        """The judged episode of that index, and the key of all its draws."""
        reset_key, key = episode_keys(key, index)
        return new_slot(self.env_info, policy, self._env.reset(reset_key)), key

    def _chunk(self, policy: Policy, slot: Slot, key: PRNGKeyArray) -> tuple[Slot, Array, Any]:
        """Some decisions of one episode. XLA drops whatever of their record is not used."""

        def decision(slot: Slot, draws: Draws) -> tuple[Slot, Any]:
            moved, decided, signals, states = advance(self._env, self.env_info, policy, slot, draws)
            finite = slot.ended | jnp.isfinite(decided.inputs).all()
            return moved, ((slot.so_far.steps, finite), decided, signals, states)

        length = chunk_length(self.env_info, policy.repeat)
        key, now = jax.random.split(key)
        slot, seen = jax.lax.scan(decision, slot, Draws.of(policy, (length,), now))
        return slot, key, seen

    def _judged_chunk(self, policy: Policy, slot: Slot, keys: PRNGKeyArray) -> Any:
        slot, keys, (before, _, signals, _) = jax.vmap(partial(self._chunk, policy))(slot, keys)
        fault = first_fault(*(part.swapaxes(0, 1) for part in (*before, signals)))
        return slot, keys, signals.reshape(len(signals), -1, signals.shape[-1]), fault


def _joined(*parts: Any) -> np.ndarray:
    return np.concatenate(parts, axis=1)
