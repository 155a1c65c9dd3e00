"""Every step that a run asks of its simulator, and how a cap on them is shared out."""

import math
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from tailbound.envs.host.trial import TRACE_STEPS
from tailbound.envs.info import EnvInfo
from tailbound.errors import InputError
from tailbound.judge.evaluate import HOST_SLOTS
from tailbound.learn import defaults
from tailbound.risk.check import fewest_episodes
from tailbound.risk.constraint import Constraint
from tailbound.rollout.fair_samples import most_plays
from tailbound.rollout.graphs import plays_in_batches
from tailbound.runs.envs import Envs
from tailbound.runs.spec import RunSpec

FEWEST_DECISIONS = 256
"""A run of fewer is not worth starting."""
MOST_OF_THE_SPARE = 1.3
"""Where the least verdict takes much of a total, this leaves training over a third of the rest."""


class Judging(NamedTuple):
    """What `Plan` has of these names."""

    episodes: int
    candidates: int
    validation_episodes: int


class StepCount(NamedTuple):
    """The most that each part takes, if episodes last no longer than the horizon."""

    look: int
    training: int
    validation: int
    verdict: int
    baseline: int = 0

    @classmethod
    def of(cls, envs: Envs, slots: int, steps: int, repeat: int, judging: Judging) -> "StepCount":
        judged = envs.held_out or envs.training
        candidates = (
            judging.candidates + 1 if envs.lessons and judging.candidates else judging.candidates
        )
        played = candidates * _in_batches(envs.training, judging.validation_episodes)
        verdict = _in_batches(judged, most_plays(judged, judging.episodes, slots > 1))
        # Each worker shows that its copy plays the same. Their number must change no plan.
        shown = sum(
            (slots - 1) * TRACE_STEPS
            for each in envs[:2]
            if each and not (each.pure or each.factory.slots)
        )
        return cls(
            envs.looked + envs.lessons + shown,
            steps,
            played * _length(envs.training, repeat),
            verdict * _length(judged, repeat),
            _of_baseline(envs, slots, judging.episodes),
        )

    def __str__(self) -> str:
        return (
            f"{sum(self):,} simulator steps in all: {self.look:,} to look, {self.training:,} to "
            f"train, {self.validation:,} to choose and {self.verdict:,} to judge"
            + f", and {self.baseline:,} for the baseline"
            * bool(self.baseline)
        )


def split_total(
    spec: RunSpec, envs: Envs, constraints: Sequence[Constraint], repeat: int, dialled: bool
) -> tuple[int, Judging]:
    """The steps of training, and the episodes after it. `steps` and `episodes` hold if given."""
    total, env_info = spec.total_steps or 0, envs.training
    for each in (each for each in envs[:2] if each and not each.bounded):
        raise InputError(
            f"No time limit was seen in {each.name}, so total_steps cannot be shared out. "
            "Give the number of steps at which to end an episode: horizon=N, or --horizon N."
        )

    slots = spec.num_envs or env_info.slots_to_train(defaults.most_slots(dialled))

    def count(steps: int, *judging: int) -> int:
        return sum(StepCount.of(envs, slots, steps, repeat, Judging(*judging)))

    fewest = max(map(fewest_episodes, constraints), default=defaults.UNCONSTRAINED_EPISODES // 10)
    candidates = defaults.CALIBRATION_ROUNDS if dialled else defaults.FEW_CANDIDATES
    least_training = repeat * max(
        FEWEST_DECISIONS, 2 * (spec.num_envs or env_info.factory.slots or 0)
    )
    least = spec.steps or least_training, spec.episodes or fewest, candidates, 2
    if count(*least) > total:
        raise InputError(
            f"total_steps={total:,} cannot pay for {least[0]:,} steps of training and a verdict "
            f"on {least[1]:,} episodes"
            + ', the fewest that could say "met"' * (not spec.episodes and bool(constraints))
            + f". That takes {count(*least):,}, and learning takes more: try {3 * count(*least):,}."
        )
    spare, (verdict, validation) = total - count(*least), defaults.SHARES_OF_A_TOTAL
    for_verdict, for_validation = (
        spare * share / (verdict + validation)
        if spec.steps
        else min(total * share, spare * MOST_OF_THE_SPARE * share)
        for share in (verdict, validation)
    )
    episodes = least[1]
    if not spec.episodes:
        most = defaults.MOST_EPISODES if constraints else defaults.UNCONSTRAINED_EPISODES
        sizes, base = range(fewest, max(most, fewest) + 1), count(0, fewest, 0, 0)
        episodes = sizes[bisect(sizes, base + for_verdict, key=lambda n: count(0, n, 0, 0)) - 1]
    each = 2 + int(for_validation / candidates / _length(env_info, repeat))
    judging = Judging(episodes, candidates, min(each, max(episodes // 4, 2)))
    return spec.steps or total - count(0, *judging), judging


def _of_baseline(envs: Envs, slots: int, episodes: int) -> int:
    if not (baseline := envs.baseline):
        return 0
    judged = envs.held_out or envs.training
    plays = most_plays(judged, baseline.episodes(episodes), slots > 1)
    if not plays_in_batches(
        baseline.agent
    ):  # it follows one slot of a batch, while the others keep step
        return plays * judged.horizon * (judged.factory.slots or 1)
    shown = 0 if judged.pure else (HOST_SLOTS + 8) * TRACE_STEPS  # its copies are compared anew
    return shown + _in_batches(judged, plays) * _length(judged, baseline.agent.repeat)


def _in_batches(env_info: EnvInfo, episodes: int) -> int:
    size = env_info.factory.slots or 1
    return math.ceil(episodes / size) * size


def _length(env_info: EnvInfo, repeat: int) -> int:
    return math.ceil(env_info.horizon / repeat) * repeat
