"""How many steps and episodes a run takes. All is fixed beforehand, and never by the clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tailbound.envs.info import EnvInfo
from tailbound.hardware.devices import on_cpu
from tailbound.risk.check import FEWEST_IN_TAIL
from tailbound.risk.constraint import Constraint, has_hard_limit
from tailbound.risk.measures import CVaR

FEWEST_EPISODES, MOST_EPISODES, UNCONSTRAINED_EPISODES = 1_000, 100_000, 100
MOST_JUDGED_STEPS = 10_000_000
STEPS_ONE_AT_A_TIME = 400_000  # stands in for the training steps of a policy that has no batches
CANDIDATES = 12
ROUNDS = 100
GPU_SCALE = 32
"""How many times larger than on a CPU a batch and a round may be."""
VALIDATION_SHARE = 1 / 4
"""Of the training steps, where steps are dear."""
CHEAP_STEPS_IN_A_ROUND, DEAR_STEPS_IN_A_ROUND = 2_000_000, 4096
"""At most. Only whole rounds are saved, so this is what an interruption can lose."""
NUMBERS_IN_A_BATCH = 2**26
"""Of observations, by default."""


class Sizes(NamedTuple):
    """As the user gave them. None is to be worked out."""

    steps: int | None = None
    horizon: int | None = None
    num_envs: int | None = None
    repeat: int | None = None
    episodes: int | None = None


@dataclass(frozen=True)
class Plan:
    """Training is `rounds` returns to Python, each after `iterations` of rollout and update."""

    slots: int
    segment_length: int
    repeat: int
    iterations: int
    rounds: int
    episodes: int
    """Of the verdict."""
    candidates: int
    validation_episodes: int
    """Of each candidate."""

    @property
    def steps_per_round(self) -> int:
        return self.slots * self.segment_length * self.repeat * self.iterations

    @property
    def steps(self) -> int:
        return self.steps_per_round * self.rounds


def make_plan(env_info: EnvInfo, constraints: Sequence[Constraint], sizes: Sizes) -> Plan:
    preset, cheap = env_info.factory.preset, env_info.factory.compiled is not None
    steps = sizes.steps or default_steps(env_info)
    repeat = sizes.repeat or (preset.repeat if preset else 1)
    hard = has_hard_limit(constraints)
    slots, length = _batch(
        env_info, steps / repeat, env_info.horizon / repeat, sizes.num_envs, hard
    )
    per_iteration = slots * length * repeat
    total = max(2, round(steps / per_iteration))  # the first only fills the normaliser
    in_a_round = CHEAP_STEPS_IN_A_ROUND if cheap else DEAR_STEPS_IN_A_ROUND
    in_a_round *= GPU_SCALE if cheap and not on_cpu() else 1
    iterations = max(1, min(total // ROUNDS, in_a_round // per_iteration))
    episodes = sizes.episodes or default_episodes(env_info, constraints, steps)
    validation = math.ceil(episodes / 4)
    affordable = (
        CANDIDATES if cheap else int(VALIDATION_SHARE * steps / (validation * env_info.horizon))
    )
    candidates = min(max(affordable, 1), CANDIDATES)
    return Plan(
        slots,
        length,
        repeat,
        iterations,
        round(total / iterations),
        episodes,
        candidates,
        validation,
    )


def default_steps(env_info: EnvInfo) -> int:
    if env_info.factory.preset:
        return env_info.factory.preset.steps
    if env_info.factory.compiled:
        return min(max(250_000 * env_info.horizon, 3_000_000), 100_000_000)
    return max(2_000_000, 1_000 * env_info.horizon)


def default_episodes(env_info: EnvInfo, constraints: Sequence[Constraint], steps: int) -> int:
    """As many as the thinnest tail needs, and more while they cost little beside training."""
    if not constraints:
        return UNCONSTRAINED_EPISODES
    needed = max(FEWEST_EPISODES, *map(_needed, constraints))
    share = 1 / 4 if env_info.factory.compiled else 1 / 6
    affordable = min(share * steps, MOST_JUDGED_STEPS) / env_info.horizon if env_info.bounded else 0
    return min(max(needed, int(affordable // 1000) * 1000), MOST_EPISODES)


def _needed(constraint: Constraint) -> int:
    in_tail = FEWEST_IN_TAIL if isinstance(constraint.measure, CVaR) else 30
    return math.ceil(round(in_tail / constraint.tail_share, 6))


def _batch(
    env_info: EnvInfo, decisions: float, horizon: float, num_envs: int | None, hard: bool
) -> tuple[int, int]:
    """Slots and segment length. A small budget gets small batches, so that it has enough.

    They stay as large as they can, since advantages are standardised: a batch that holds no bad
    episode moves the policy as far as one that does, whatever the multiplier.
    """
    if env_info.factory.compiled:
        usual = _power_of_two(4 * horizon, 256, 1024)
        most = usual if on_cpu() else _most_on_a_gpu(usual, decisions, hard)
        slots = _power_of_two(decisions / 32 / 400, 16, most)
        size = slots * 32
    else:
        size = _power_of_two(decisions / 64, 256, 2048)
        # Each call of the policy is shared among the slots, so short episodes get more of them.
        slots = max(size // _power_of_two(horizon, 32, 64), 16)
    while size * env_info.observations.size > NUMBERS_IN_A_BATCH:
        slots, size = max(slots // 2, 1), size // 2
    slots = num_envs or env_info.slots_to_train(slots)
    env_info.require_slots(slots)
    return slots, max(size // slots, 16)


def _most_on_a_gpu(usual: int, decisions: float, hard: bool) -> int:
    """There a large batch takes little longer than a small one, but it leaves fewer iterations.

    A hard limit needs the most of those, as its multiplier has the furthest to rise.
    """
    return _power_of_two(decisions / 32 / 1000, 8 * usual, (8 if hard else GPU_SCALE) * usual)


def _power_of_two(value: float, low: int, high: int) -> int:
    return min(max(2 ** round(math.log2(value)), low), high)
