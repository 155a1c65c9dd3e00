"""Whole episodes to judge, in Gymnasium environments: by a policy of ours, or by any other."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import compress, islice
from typing import Any, Literal

import numpy as np

from tailbound.envs.host.process_vec_env import SECONDS_IN_A_SHARE, ProcessVecEnv
from tailbound.envs.host.scripts import Script, first_rows, rows_of
from tailbound.envs.info import EnvInfo
from tailbound.hardware.precision import users_precision
from tailbound.policy.policy import Policy
from tailbound.rollout.actor import ROWS, Actor
from tailbound.rollout.recorder import Recorder
from tailbound.rollout.seeds import Seeds, noise_seed
from tailbound.rollout.segment import Episodes
from tailbound.text import Say

On = Literal["all", "few", "one", "new"]
"""The instances that play: all that there are, as few as speed allows, a single one, or a new one
for each episode."""
Starts = Iterator[tuple[int, int]]
"""The index and the seed of each episode."""
Scripts = Iterator[tuple[int, Script]]

CALLS_TO_SPARE = 16_000
"""Of the policy. They take half a second."""
SECONDS_IN_A_BATCH = 0.002
"""Of the environment's steps. Beside that much, a call of the policy costs little."""
SPARE_SHARE, SPARE_SECONDS = 0.02, 0.02
"""What may go on making instances, or on ageing one, beside the time of the episodes."""
FEWEST_NEW = 20


class HostPlayer(ABC):
    """Each episode has its own seeds, so where it is played should change nothing."""

    def __init__(self, env_info: EnvInfo, vec_env: ProcessVecEnv, say: Say) -> None:
        self.env_info, self._vec_env, self._say = env_info, vec_env, say

    @abstractmethod
    def few(self, episodes: int) -> int:
        """How many instances share that many episodes, on "few"."""

    @abstractmethod
    def _play(self, agent: Any, starts: Starts, count: int, anew: bool) -> Scripts: ...

    def play(self, agent: Any, episodes: int, seeds: Seeds, on: On = "all") -> Episodes:
        recorder = Recorder(self.env_info, episodes, self._say)
        count = self._most if on == "all" else self.few(episodes) if on == "few" else 1
        starts = enumerate(islice(seeds.resets(), episodes))
        for index, script in self._play(agent, starts, count, on == "new"):
            recorder.add(index, script)
        return recorder.played()

    def age(self, episodes: int) -> None:
        """Reset one instance for each episode that the others will play, while that is cheap.

        So whatever counts episodes goes as far as if one instance had played them all.
        """
        deadline = time.perf_counter() + self._spare(episodes * self.env_info.horizon)
        for _ in range(episodes - episodes // self.few(episodes)):
            if time.perf_counter() > deadline:
                return
            self._vec_env.local.env(0).reset()

    def repeats(self, played: Episodes, reseed: bool = False) -> bool:
        """Whether new instances, given the seeds and actions of its scripts, play the same.

        Where instances are slow to make, the later scripts share them. All others are closed.
        """
        # Processes wait for each other, so each round gives them scripts of about one length.
        vec_env, scripts = (
            self._vec_env,
            sorted(played.scripts, key=lambda script: -len(script.rows)),
        )
        repeat = (len(scripts[0].rows[0]) - 1) // len(self.env_info.signals)
        spare = math.inf if reseed else self._spare(played.steps) * vec_env.processes

        def follow(done: int) -> bool:
            anew = done < FEWEST_NEW or done * vec_env.local.seconds_to_make < spare
            return vec_env.follow(scripts[done : done + vec_env.processes], repeat, anew, reseed)

        vec_env.close()
        same = all(map(follow, range(0, len(scripts), vec_env.processes)))
        vec_env.close()
        return same

    @property
    def _most(self) -> int:
        size = self._vec_env.size
        return size if size > 1 and self.env_info.copies.kind.judged_side_by_side else 1

    def _spare(self, steps: int) -> float:
        seconds = steps * self.env_info.seconds_per_step / self._vec_env.processes
        return max(SPARE_SECONDS, SPARE_SHARE * seconds)


class PolicyPlayer(HostPlayer):
    """For a policy of ours, which acts for several instances in one call."""

    def few(self, episodes: int) -> int:
        """As few as speed allows, because wear shows only in an instance that has played long."""
        env_info, processes = self.env_info, self._vec_env.processes
        if self._most == 1:
            return 1
        quick = env_info.seconds_per_step < SECONDS_IN_A_SHARE / ROWS  # workers would gain little
        if env_info.copies.remembers and (processes == 1 or quick):
            return 1
        wanted = processes * math.ceil(SECONDS_IN_A_BATCH / env_info.seconds_per_step)
        if processes == 1:
            wanted = min(wanted, ROWS, math.ceil(episodes * env_info.horizon / CALLS_TO_SPARE))
        return min(wanted, self._most)

    def _play(self, agent: Policy, starts: Starts, count: int, anew: bool) -> Scripts:
        vec_env, repeat, names = self._vec_env, agent.repeat, self.env_info.signals
        actor, playing = Actor(agent, names, count), dict[int, tuple[int, Script]]()

        def fill(free: Sequence[int]) -> None:
            # Every episode that starts is played to its end, so short ones are not favoured.
            if not (begun := dict(zip(free, starts, strict=False))):
                return
            seeds = [seed for _, seed in begun.values()]
            if anew:
                vec_env.local.renew(seeds[0])
            observations = vec_env.reset(list(begun), seeds)
            rows = first_rows(observations, repeat * len(names))
            for (slot, (index, seed)), seen, row in zip(
                begun.items(), observations, rows, strict=True
            ):
                actor.begin(slot, seed, seen)
                playing[slot] = index, Script(seed, [], [row])

        fill(range(count))
        while slots := list(playing):
            observations, signals, ended = vec_env.step(slots, actions := actor.act(slots), repeat)
            actor.observe(slots, observations, signals)
            for (_, script), action, row in zip(
                playing.values(), actions, rows_of(observations, signals), strict=True
            ):
                script.actions.append(action)
                script.rows.append(row)
            if free := list(compress(slots, ended.tolist())):
                for index, script in map(playing.pop, free):
                    yield index, script._replace(actions=np.array(script.actions))
                fill(free)


class AgentPlayer(HostPlayer):
    """For a function, or anything with `episode(seed)`, which sees what the environment gives."""

    def few(self, episodes: int) -> int:
        return 1

    @users_precision()
    def play(self, agent: Any, episodes: int, seeds: Seeds, on: On = "all") -> Episodes:
        return super().play(agent, episodes, seeds, on)

    def _play(self, agent: Any, starts: Starts, count: int, anew: bool) -> Scripts:
        local, flatten = self._vec_env.local, self.env_info.observations.flatten
        for index, seed in starts:
            if anew:
                local.renew(seed)
            episode = agent.episode(noise_seed(seed)) if hasattr(agent, "episode") else None
            env, ended = local.env(0), False
            previous: Any = (env.reset(seed),)
            seen = env.require_finite(flatten(previous[0]))[None]
            script = Script(seed, [], [*first_rows(seen, len(env.signals))])
            while not ended:
                action = agent(previous[0]) if episode is None else episode.act(*previous)
                script.actions.append(deepcopy(action))  # either side may write in it
                step = env.step(action)
                previous, ended = (step.observation, step.info, step.reward), step.ended
                seen = env.require_finite(flatten(step.observation))[None]
                script.rows.extend(rows_of(seen, np.array([[step.signals]])))
            yield index, script
