"""Chosen episodes of a verdict, played again with all that happened in them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from tailbound.envs.compiled import CompiledEnv
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.vec_env import SyncVecEnv
from tailbound.envs.info import EnvInfo
from tailbound.policy.policy import Policy
from tailbound.risk.totals import record, zero_totals
from tailbound.rollout import compiled
from tailbound.rollout.actor import Actor
from tailbound.rollout.seeds import Seeds, as_numbers

FRAMES = 6
MOST_NUMBERS = 2**28
"""Of states held at once."""


class Trajectory(NamedTuple):
    inputs: Float[np.ndarray, "decisions inputs"]
    """The policy's, not yet normalised."""
    so_far: Float[np.ndarray, "steps+1 totals"]
    states: Any = None
    """Of a compiled environment that can draw: the start, and then one for each step."""
    frames: Sequence[tuple[int, np.ndarray]] = ()
    """A few evenly spaced steps with their pictures, if the environment was made to render."""


def replay(
    env_info: EnvInfo,
    policy: Policy,
    seeds: Seeds,
    indices: Sequence[int],
    slots: int = 1,
    scrambled: bool = True,
) -> list[Trajectory]:
    """Give a compiled verdict's `slots`: another batch would round otherwise, and drift off."""
    if env := env_info.factory.compiled:
        return list(_compiled(env, env_info, policy, seeds, indices, slots))
    resets = seeds.resets if scrambled else seeds.numbers
    with closing(SyncVecEnv(env_info.host_config)) as local:
        return [_on_host(env_info, local, policy, next(resets(index))) for index in indices]


def _compiled(
    env: CompiledEnv,
    env_info: EnvInfo,
    policy: Policy,
    seeds: Seeds,
    indices: Sequence[int],
    slots: int,
) -> Iterator[Trajectory]:
    def go_on(policy: Policy, slot: compiled.Slot, key: PRNGKeyArray) -> Any:
        def decision(slot: compiled.Slot, draws: compiled.Draws) -> tuple[compiled.Slot, Any]:
            moved, decided, signals, states = compiled.advance(env, env_info, policy, slot, draws)
            return moved, (decided.inputs[None], signals, states if hasattr(env, "draw") else None)

        draws, key = compiled.next_draws(env_info, policy, key)
        slot, seen = jax.lax.scan(decision, slot, draws)
        return slot, key, jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), seen)

    def wanted(tree: Any) -> Any:
        return jax.tree.map(lambda part: np.array(as_numbers(part)[: len(indices)]), tree)

    begin = jax.jit(jax.vmap(partial(compiled.begin, env, env_info), (None, None, 0)))
    all_go_on = jax.jit(jax.vmap(go_on, (None, 0, 0)))
    state = jax.tree.leaves(jax.eval_shape(env.reset, seeds.key()))
    kept = sum(part.size for part in state) * policy.repeat * compiled.JUDGING_DECISIONS
    batch = np.resize(indices, max(len(indices), min(slots, MOST_NUMBERS // max(kept, 1))))
    slot, keys = begin(policy, seeds.key(), batch)
    starts, chunks = jax.tree.map(lambda part: part[:, None], wanted(slot.state)), []
    while not np.asarray(slot.ended).all():
        slot, keys, seen = all_go_on(policy, slot, keys)
        chunks.append(wanted(seen))
    inputs, signals, states = jax.tree.map(_joined, *chunks)
    states = None if states is None else jax.tree.map(_joined, starts, states)
    for row, steps in enumerate(wanted(slot.so_far.steps).astype(int)):
        yield Trajectory(
            inputs[row, : -(-steps // policy.repeat)],
            _so_far(env_info, signals[row, :steps]),
            jax.tree.map(lambda part, row=row, steps=steps: part[row, : steps + 1], states),
        )


def _joined(*parts: Any) -> np.ndarray:
    return np.concatenate(parts, axis=1)


def _on_host(env_info: EnvInfo, local: SyncVecEnv, policy: Policy, seed: int) -> Trajectory:
    actor, ended, inputs, held = Actor(policy, env_info.signals, 1), [False], [], []
    actor.begin(0, seed, local.reset([0], [seed])[0][0])
    video = _Video(local.env(0))
    while not ended[0]:
        video.capture(last=False)
        observations, signals, ended = local.step([0], actor.act([0]), policy.repeat)
        inputs.append(actor.inputs(0))
        actor.observe([0], observations, signals)
        held.append(signals[0])
    video.capture(last=True)
    signals = np.concatenate(held)[: local.env(0).steps]
    return Trajectory(np.array(inputs), _so_far(env_info, signals), frames=video.frames())


class _Video:
    """The length is not known beforehand, so the gap between pictures doubles as it goes."""

    def __init__(self, env: HostEnv) -> None:
        self._env, self._gap, self._pictures = env, 1, dict[int, np.ndarray]()

    def capture(self, last: bool) -> None:
        env = self._env
        if getattr(env.env, "render_mode", None) != "rgb_array":
            return
        if len(self._pictures) > 8 * FRAMES:
            self._gap *= 2
            self._pictures = {k: v for k, v in self._pictures.items() if k % self._gap == 0}
        if last or env.steps % self._gap == 0:
            self._pictures[env.steps] = np.array(env.render())

    def frames(self) -> list[tuple[int, np.ndarray]]:
        pictures = list(self._pictures.items())
        places = np.linspace(0, len(pictures) - 1, min(FRAMES, len(pictures)))
        return [pictures[round(place)] for place in places]


def _so_far(env_info: EnvInfo, signals: np.ndarray) -> np.ndarray:
    running = [zero_totals(np, env_info.totals)]
    for step in signals.astype(float):
        running.append(record(np, env_info.totals, running[-1], step))
    return np.array([so_far.totals for so_far in running])
