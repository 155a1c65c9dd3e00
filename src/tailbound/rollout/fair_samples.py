"""Episodes for a verdict, with a check that they are a fair sample.

The bounds assume independent episodes from one distribution. That holds if each follows from its
seed, which we check by playing some again on new instances. If not, the policy is played both on
one long-lived instance and on a new one for each episode. `docs/own-environment.md` has the rules.
"""

import math
import time
from collections.abc import Callable

import numpy as np

from tailbound.envs.host.capped_vec_env import OutOfSteps
from tailbound.envs.host.process_vec_env import SECONDS_IN_A_SHARE
from tailbound.envs.host.vec_env import VecEnv
from tailbound.envs.info import EnvInfo
from tailbound.risk.order import differ, shows_order
from tailbound.rollout.actor import ROWS
from tailbound.rollout.batch_samples import episodes_to_play
from tailbound.rollout.recorder import kept_at_random
from tailbound.rollout.segment import Episodes, Samples
from tailbound.text import Say

CALLS_TO_SPARE = 16_000
"""This many calls of the policy take half a second."""
SECONDS_IN_A_BATCH = 0.002
"""Beside this much time in the environment's steps, a call of the policy costs little."""
SPARE_SHARE, SPARE_SECONDS = 0.02, 0.02
"""What may go on making instances, or on ageing one, beside the time of the episodes."""
FEWEST_NEW = 20
ON_SEVERAL, ON_ONE, ON_NEW = "several used instances", "one long-lived instance", "new instances"
IN_ORDER = (
    "the episodes are no fair sample, as they change with those that were played before: think "
    "of data taken in order, a curriculum, or wear"
)
UNPAID = (
    "an episode does not follow from its seed alone, and total_steps cannot pay for the two more "
    "samples that would show whether that matters"
)
REPEATED = (
    "the episodes are no fair sample, as every new instance starts at the same point and a used "
    "one has moved on: think of data taken in order, or of state that `reset` keeps"
)


def fair_samples(
    env_info: EnvInfo, vec_env: VecEnv, play: Callable[..., Episodes], episodes: int, say: Say
) -> Samples:
    """`play(n)` shares the episodes among n instances. All instances are closed afterwards."""
    few = _few_instances(env_info, vec_env, episodes)
    _age(env_info, vec_env, episodes, few)
    first = play(few)
    if _repeats(env_info, vec_env, first):
        return Samples(first)
    say(
        f"{env_info.name} does not repeat an episode from its seed, so it is judged both on "
        f"{ON_ONE} and on {ON_NEW}"
    )
    try:
        return _two_ways(env_info, vec_env, play, first, few)
    except OutOfSteps:
        return Samples(first, flaw=UNPAID)


def _two_ways(
    env_info: EnvInfo, vec_env: VecEnv, play: Callable[..., Episodes], first: Episodes, few: int
) -> Samples:
    old, new, flaw = play(1) if few > 1 else first, play(1, anew=True), None
    # The two had the same seeds, so their difference is free of all that a seed sets.
    pairs = list(zip(*(np.column_stack([p.totals, p.marks]).T for p in (old, new)), strict=True))
    if any(shows_order(series) for a, b in pairs for series in (a, b, a - b)):
        flaw = IN_ORDER
    # If new instances differ from each other, a constructor draws, and one draw is not the rest.
    elif any(differ(a, b) for a, b in pairs) and _repeats(env_info, vec_env, new, reseed=True):
        flaw = REPEATED
    return Samples(old, new, first if few > 1 else None, flaw)


def most_plays(env_info: EnvInfo, episodes: int, compared: bool) -> int:
    """How many episodes `fair_samples` plays or replays, going by the comparison of copies."""
    if env_info.pure or not env_info.host_config.limited:
        return episodes
    if env_info.factory.slots:
        return episodes_to_play(episodes, env_info.factory.slots)
    once = episodes + min(kept_at_random(episodes) + 2 * len(env_info.totals), episodes)
    return once if not compared or env_info.copies.kind.follows_seeds else 2 * once


def most_instances(env_info: EnvInfo, vec_env: VecEnv) -> int:
    return vec_env.size if vec_env.size > 1 and env_info.copies.kind.judged_side_by_side else 1


def _few_instances(env_info: EnvInfo, vec_env: VecEnv, episodes: int) -> int:
    """As few as speed allows, because wear shows only in an instance that has played long."""
    most, processes = most_instances(env_info, vec_env), vec_env.processes
    quick = env_info.seconds_per_step < SECONDS_IN_A_SHARE / ROWS  # workers would gain little
    if most == 1 or (env_info.copies.remembers and (processes == 1 or quick)):
        return 1
    wanted = processes * math.ceil(SECONDS_IN_A_BATCH / env_info.seconds_per_step)
    if processes == 1:
        wanted = min(wanted, ROWS, math.ceil(episodes * env_info.horizon / CALLS_TO_SPARE))
    return min(wanted, most)


def _age(env_info: EnvInfo, vec_env: VecEnv, episodes: int, instances: int) -> None:
    """Reset one instance for each episode that the others will play, while that is cheap.

    So whatever counts episodes goes as far as if one instance had played them all.
    """
    deadline = time.perf_counter() + _spare(env_info, vec_env, episodes * env_info.horizon)
    for _ in range(episodes - episodes // instances):
        if time.perf_counter() > deadline:
            return
        vec_env.age()


def _repeats(env_info: EnvInfo, vec_env: VecEnv, played: Episodes, reseed: bool = False) -> bool:
    """Whether new instances, given the seeds and actions of its scripts, play the same.

    Where instances are slow to make, the later scripts share them.
    """
    # Processes wait for each other, so each round gives them scripts of about one length.
    parts, processes = (played.scripts[:FEWEST_NEW], played.scripts[FEWEST_NEW:]), vec_env.processes
    scripts = [script for part in parts for script in sorted(part, key=lambda s: -len(s.rows))]
    repeat = (len(scripts[0].rows[0]) - 1) // len(env_info.signals)
    spare = math.inf if reseed else _spare(env_info, vec_env, played.steps) * processes

    def reproduces(done: int) -> bool:
        anew = done < FEWEST_NEW or done * vec_env.seconds_to_make < spare
        return vec_env.reproduces(scripts[done : done + processes], repeat, anew, reseed)

    vec_env.close()
    same = all(map(reproduces, range(0, len(scripts), processes)))
    vec_env.close()
    return same


def _spare(env_info: EnvInfo, vec_env: VecEnv, steps: int) -> float:
    return max(SPARE_SECONDS, SPARE_SHARE * steps * env_info.seconds_per_step / vec_env.processes)
