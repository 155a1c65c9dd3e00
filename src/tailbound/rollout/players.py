"""Whole episodes in a vector env: by a policy of ours, or by any other."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import compress
from typing import Any

import numpy as np

from tailbound.envs.host.controllers import acting
from tailbound.envs.host.scripts import Script, first_rows, rows_of
from tailbound.envs.host.vec_env import SyncVecEnv, VecEnv
from tailbound.policy.policy import Policy
from tailbound.rollout.actor import Actor
from tailbound.rollout.graphs import GraphActor, GraphPolicy
from tailbound.rollout.recorder import Recorder
from tailbound.rollout.seeds import noise_seed

Starts = Iterator[tuple[int, int]]
"""The index and the seed of each episode."""
Player = Callable[[Any, Any, Starts, Recorder, int, bool], None]


def play_policy(
    vec_env: VecEnv,
    policy: Policy | GraphPolicy,
    starts: Starts,
    recorder: Recorder,
    count: int,
    anew: bool,
) -> None:
    """It acts for `count` instances in one call. With `anew`, each episode gets a new instance."""
    repeat, names = policy.repeat, recorder.signals
    actor = (GraphActor if isinstance(policy, GraphPolicy) else Actor)(policy, names, count)  # pyright: ignore[reportArgumentType]
    playing = dict[int, tuple[int, Script]]()

    def fill(free: Sequence[int]) -> None:
        # Every episode that starts is played to its end, so short ones are not favoured.
        if not (begun := dict(zip(vec_env.ready(free, judging=True), starts, strict=False))):
            return
        seeds = [seed for _, seed in begun.values()]
        if anew:
            vec_env.renew(seeds[0])
        observations = vec_env.reset(list(begun), seeds)
        rows = first_rows(observations, repeat * len(names))
        for (slot, (index, seed)), seen, row in zip(begun.items(), observations, rows, strict=True):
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
                taken = script.actions
                taken = np.fromiter(taken, object) if policy.actions.nesting else np.array(taken)
                recorder.add(index, script._replace(actions=taken))
            fill(
                [slot for slot in range(count) if slot not in playing] if vec_env.batched else free
            )


def play_agent(
    vec_env: SyncVecEnv, agent: Any, starts: Starts, recorder: Recorder, count: int, anew: bool
) -> None:
    """A function, or anything with `episode(seed)`, sees just what the environment gives."""
    for index, seed in starts:
        if anew:
            vec_env.renew(seed)
        env, control, step = vec_env.env(0), acting(agent, noise_seed(seed)), None
        observation = env.reset(seed)
        seen = env.require_finite(env.flatten(observation))[None]
        script = Script(seed, [], [*first_rows(seen, len(env.signals))])
        while not (step and step.ended):
            action = control(env, observation, step)
            script.actions.append(deepcopy(action))  # either side may write in it
            step = env.step(action)
            seen = env.require_finite(env.flatten(observation := step.observation))[None]
            script.rows.extend(rows_of(seen, np.array([[step.signals]])))
        recorder.add(index, script)
