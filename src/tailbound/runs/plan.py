"""How many steps and episodes a run takes. All is fixed beforehand, and never by the clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from tailbound.envs.info import EnvInfo
from tailbound.learn import defaults
from tailbound.learn.problem import Schedule
from tailbound.risk.constraint import Constraint, has_hard_limit
from tailbound.runs.spec import RunSpec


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
    validation_episodes: int
    """How many each candidate plays."""

    @property
    def steps_per_round(self) -> int:
        return self.slots * self.segment_length * self.repeat * self.iterations

    @property
    def steps(self) -> int:
        return self.steps_per_round * self.rounds


def make_plan(
    spec: RunSpec, env_info: EnvInfo, constraints: Sequence[Constraint], wanted: Schedule
) -> Plan:
    """Each size is the user's, or else the preset's, the method's or the default, in that order."""
    preset = env_info.preset
    steps = spec.steps or preset.steps or wanted.steps or defaults.steps(env_info)
    repeat = spec.repeat or preset.repeat
    slots, size = defaults.batch(env_info, steps, repeat, has_hard_limit(constraints))
    slots = spec.num_envs or env_info.slots_to_train(wanted.slots or slots)
    env_info.require_slots(slots)
    length = wanted.segment_length or max(size // slots, defaults.SHORTEST_SEGMENT)
    each = slots * length * repeat
    total = max(2, round(steps / each))  # the first iteration only fills the normaliser
    usual = defaults.iterations_in_a_round(env_info, total, each)
    iterations = min(wanted.iterations_in_a_round or usual, total)
    episodes = spec.episodes or defaults.episodes(env_info, constraints, steps)
    validation = defaults.validation(env_info, steps, episodes)
    return Plan(slots, length, repeat, iterations, round(total / iterations), episodes, *validation)
