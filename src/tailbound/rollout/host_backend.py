"""The backend of an environment that Python steps. The policy and the update are still compiled."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

import jax
import numpy as np

from tailbound.envs.host.vec_env import SyncVecEnv, VecEnv
from tailbound.envs.info import EnvInfo
from tailbound.hardware.program import Program
from tailbound.policy.policy import Policy
from tailbound.rollout.batch_samples import batch_sample, episodes_to_play
from tailbound.rollout.collector import Collector
from tailbound.rollout.fair_samples import fair_samples, most_instances
from tailbound.rollout.players import Player, play_policy
from tailbound.rollout.recorder import Recorder
from tailbound.rollout.rounds import Round, RoundSpec, Trainer, is_finite, keys_at, strongly_typed
from tailbound.rollout.seeds import Seeds
from tailbound.rollout.segment import Episodes, Samples
from tailbound.rollout.trajectory import Trajectory, trajectory_on_host
from tailbound.text import Say

PHASES = 4
"""A replay mixes the phases of an episode by itself, so its slots need only this many. The others
then reset together, in different processes. One at a time, each would keep all the rest waiting."""

_copied = jax.jit(partial(jax.tree.map, jax.numpy.copy))


class HostBackend:
    def __init__(
        self, env_info: EnvInfo, vec_env: VecEnv, say: Say, player: Player = play_policy
    ) -> None:
        self.env_info, self.processes = env_info, vec_env.processes
        self._vec_env, self._say, self._player = vec_env, say, player

    def start(self, policy: Policy, seeds: Seeds) -> None:
        """These environments cannot be saved, so their episodes start anew when a run does."""

    def trainer(self, spec: RoundSpec) -> Trainer:
        def updated(state: Any, segment: Any, aims: Any, iteration: Any, key: Any) -> Any:
            key = keys_at(key, iteration)[0]
            return strongly_typed(spec.update(state, segment, aims, iteration, key))

        update = Program(updated, lanes=spec.lanes, consumes=spec.overlaps)
        key, collector, ahead = spec.seeds.key(), None, None

        def train(state: Any, env_state: None, aims: Any, index: int) -> Round:
            nonlocal collector, ahead
            first, results, finite = index * spec.iterations, [], True
            if collector is None:
                policy = spec.policy_of(state)
                steps = first * self._vec_env.size * spec.segment_length * policy.repeat
                seeds = spec.seeds.resets(start=2 * steps)  # this is past any that was used so far
                in_phase = max(self._vec_env.size // PHASES, 1) if spec.overlaps else 1
                collector = Collector(self.env_info, policy, self._vec_env, seeds, in_phase)
            collect = partial(collector.collect, steps=spec.segment_length)
            if spec.overlaps:  # the state of the last whole round is kept for a checkpoint
                state = _copied(state)
            for iteration in range(first, first + spec.iterations):
                policy = spec.policy_of(state)
                if spec.overlaps:  # the update is about to write over it
                    policy = jax.tree.map(np.array, policy)
                segment, stats = ahead or collect(policy)
                learnt = update.start(state, segment, aims, iteration, key)
                ahead = collect(policy) if spec.overlaps and iteration + 1 < spec.total else None
                state, metrics = learnt()
                results.append((stats, metrics))
                if not (finite := is_finite(np, metrics)):
                    break  # the simulator must not get a NaN for an action
            stats, metrics = jax.tree.map(lambda *rows: np.stack(rows), *results)
            return Round(state, None, stats, metrics, finite and is_finite(np, state))

        return train

    def play(self, agent: Any, episodes: int, seeds: Seeds) -> Episodes:
        return self._play(agent, episodes, seeds, most_instances(self.env_info, self._vec_env))

    def sample(self, agent: Any, episodes: int, seeds: Seeds) -> Samples:
        # Without a constraint, nothing can be met wrongly.
        if self.env_info.pure or not self.env_info.host_config.limited:
            return Samples(self.play(agent, episodes, seeds))
        if self.env_info.factory.slots:
            slots = self._vec_env.size
            played = self.play(agent, episodes_to_play(episodes, slots), seeds)
            return batch_sample(played, episodes, slots)
        play = partial(self._play, agent, episodes, seeds)
        return fair_samples(self.env_info, self._vec_env, play, episodes, self._say)

    def replay(
        self, policy: Policy, seeds: Seeds, indices: Sequence[int], as_judged: bool
    ) -> list[Trajectory]:
        resets = seeds.numbers if as_judged and not policy.origin.scrambled_seeds else seeds.resets
        with closing(SyncVecEnv(self.env_info.host_config, 1)) as one:
            return [
                trajectory_on_host(self.env_info, one, policy, next(resets(i))) for i in indices
            ]

    def _play(
        self, agent: Any, episodes: int, seeds: Seeds, instances: int, anew: bool = False
    ) -> Episodes:
        recorder = Recorder(self.env_info, episodes, self._say)
        starts = enumerate(islice(seeds.resets(), episodes))
        self._player(self._vec_env, agent, starts, recorder, instances, anew)
        return recorder.played()
