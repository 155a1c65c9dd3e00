"""How many steps and episodes a run takes. All is fixed beforehand, and never by the clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tailbound.learn import defaults
from tailbound.learn.problem import Schedule
from tailbound.risk.constraint import Constraint, has_hard_limit
from tailbound.runs.envs import Envs
from tailbound.runs.spec import RunSpec
from tailbound.runs.step_count import Judging, split_total


@dataclass(frozen=True)
class Plan:
    """Training is `rounds` returns to Python, each after `iterations` of rollout and update."""

    slots: int
    segment_length: int
    repeat: int
    iterations: int
    rounds: int
    episodes: int
    """How many the verdict plays."""
    candidates: int
    """How many policies, or settings of one policy's dial, are validated."""
    validation_episodes: int
    """How many each candidate plays."""

    @property
    def steps_per_round(self) -> int:
        return self.slots * self.segment_length * self.repeat * self.iterations

    @property
    def steps(self) -> int:
        return self.steps_per_round * self.rounds

    @property
    def judging(self) -> Judging:
        return Judging(self.episodes, self.candidates, self.validation_episodes)


def make_plan(
    spec: RunSpec, envs: Envs, constraints: Sequence[Constraint], wanted: Schedule
) -> Plan:
    """Each size is the user's, or else the method's, the preset's or the default, in that order."""
    env_info, preset = envs.training, envs.training.preset
    repeat, dialled = spec.repeat or preset.repeat, wanted.dialled and bool(constraints)
    if spec.total_steps:
        steps, judging = split_total(spec, envs, constraints, repeat, dialled)
    else:
        steps = spec.steps or wanted.steps or defaults.steps(env_info, constraints, preset.steps)
        episodes = spec.episodes or defaults.episodes(env_info, constraints, steps, dialled)
        validation = defaults.calibration if dialled else defaults.validation
        judging = Judging(episodes, *validation(env_info, steps, episodes))
    slots, size = defaults.batch(env_info, steps, repeat, has_hard_limit(constraints))
    slots = spec.num_envs or env_info.slots_to_train(wanted.slots or slots)
    env_info.require_slots(slots)
    asked = wanted.segment_length or -(-(wanted.batch_size or 0) // slots)
    length = asked or max(size // slots, defaults.SHORTEST_SEGMENT)
    # Under a total, every size is rounded down.
    whole = math.floor if spec.total_steps else round
    length = min(length, max(steps // (2 * slots * repeat), 1)) if spec.total_steps else length
    each = slots * length * repeat
    total = max(2, whole(steps / each))  # the first iteration only fills the normaliser
    usual = defaults.iterations_in_a_round(env_info, total, each)
    iterations = min(wanted.iterations_in_a_round or usual, total)
    return Plan(slots, length, repeat, iterations, whole(total / iterations), *judging)
