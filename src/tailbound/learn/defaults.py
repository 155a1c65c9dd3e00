"""The value of every size and setting that a user may leave out, each with its reason.

What is given wins, then a built-in task's preset, and then the rule here. A run works these out
once and saves them, so it keeps them when this file or its preset is edited.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tailbound.envs.info import EnvInfo
from tailbound.hardware.devices import on_cpu
from tailbound.learn.optimiser import Optimiser
from tailbound.learn.priced.replay import row_size
from tailbound.learn.problem import Problem, Schedule
from tailbound.policy.distributions import distribution_for
from tailbound.risk.check import FEWEST_IN_TAIL
from tailbound.risk.constraint import (
    MEAN_RETURN,
    Constraint,
    has_hard_limit,
    is_hard,
    is_hard_zero,
    objective_of,
)
from tailbound.risk.measures import CVaR

GPU_SCALE = 32
"""A batch and a round may be this many times larger on a GPU than on a CPU."""
VALIDATION_SHARE = 1 / 4
"""Where steps are slow, choosing a policy may cost this share of the training steps."""
SHORTEST_SEGMENT = 16
"""With fewer steps, advantages would rest almost wholly on the critic."""
UNCONSTRAINED_EPISODES, MOST_EPISODES = 100, 100_000
CALIBRATION_ROUNDS, FEW_CANDIDATES = 8, 4
"""A dial settles within this many rounds. Under a total, only so many policies are validated."""
SHARES_OF_A_TOTAL = 0.28, 0.2
"""The verdict's and validation's. To halve the margin, both would have to be four times these."""
STEPS_ONE_AT_A_TIME = 400_000
"""A policy that is not ours plays slowly, so its verdict is sized as if after these steps."""
RAC_CRITICS = {"backward": "spline", "backward_target": "total"}
"""These follow a skewed cost, where the paper's symmetric critics put a whole tail at level 1."""
RAC_PAPER_CRITICS = {"backward": "nn", "backward_target": "bootstrap"}


def settings(problem: Problem, preset: Mapping[str, Any]) -> dict[str, Any]:
    """`Problem.resolved`: each value that does not depend on another setting."""
    cheap, episodes = problem.cheap_steps, problem.episodes_per_iteration * problem.iterations
    plentiful = problem.bounded and episodes >= 40_000
    short = not (cheap or plentiful) and problem.iterations <= 250
    forgetting = (8 if cheap else 2) / problem.decisions if problem.bounded else 0
    values: dict[str, Any] = {
        "width": 64,  # the usual size for observations of up to a few hundred numbers
        # Plentiful episodes are used once and with larger steps, because further passes only add
        # jitter to the policy, and jitter fattens its tail. A short run works each batch hardest.
        "passes": 1 if plentiful else 10 if short else 4,
        "learning_rate": 0.004 if plentiful else 0.002,
        # A short run has few chances to learn which actions are dangerous, so it tries all longer.
        # So does an objective, as the best action changes when it turns from the mean to the tail.
        "barrier": 0.03 if short or problem.has_objective else 0.01,
        # Looking an eighth of an episode ahead, or half where steps are slow, limits the variance.
        "discount": min(max(1 - forgetting, 0.96), 0.99),
        "trace": 0.92,  # this is within the range of 0.9 to 0.95 that PPO commonly uses
        "recency": 0.0,  # most tasks' observations keep their range, so all steps weigh the same
        # Wide noise finds more, but takes many steps to average out.
        "first_noise": 1.2 if cheap else 0.6,
        "last_noise": 0.4 if cheap else 0.15,
        # A penalty keeps a policy from finding a sparse reward. A short run needs a larger share.
        "warm_up": 0.05 if cheap else 0.15,
        # Reward and cost are normalised alike, so at 2 the limit leads from the start.
        **dict.fromkeys(["first_multiplier", "cppo_first_multiplier"], 2.0),
        # WCSAC's paper has 0.99 a step.
        "replay_discount": preset.get("discount", max(0.99**problem.repeat, 0.9)),
        # GSBF's model should fit the states that the policy visits now, so it forgets sooner.
        "model_capacity": min(replay_capacity(problem), problem.all_decisions // 8 + 1),
        **preset,
    }
    # A larger batch, as on a GPU, means fewer steps and less noise, so the rate rises as its root.
    values["learning_rate"] *= min(max(problem.batch_size / 2**15, 1), 8) ** 0.5
    # Long tasks keep some plain cost for its early feedback. Left high, it picks the wrong action
    # wherever the lower mean has the worse tail. A hard limit keeps less, since its multiplier
    # ends high, and would hold down the cost of every episode.
    length = max(0.0, 1 - 25 / problem.decisions)
    usual = preset.get("floor", 0.5 * length)
    values["floors"] = [0.05 * length if is_hard(c) else usual for c in problem.constraints]
    values["floor"] = None if has_hard_limit(problem.constraints) else preset.get("floor")
    if problem.taught:
        values["first_noise"] = values["last_noise"]  # wide noise would undo what it was taught
    if problem.parent or problem.taught:
        values["warm_up"] = 0.0  # with no penalty, a trained policy would lose its caution
    if problem.parent:
        values["width"] = next(iter(problem.parent.network.widths), values["width"])
    return values


def muon_steps(problem: Problem, width: int, minibatches: int) -> int:
    """Three learn as well as five with continuous actions. With discrete ones they can lose
    return, so they are used only where five would cost as much as the gradient itself."""
    small = problem.batch_size < 1024 * minibatches
    return 3 if width > 32 and (small or not problem.actions.categorical) else Optimiser.muon_steps


def weight_decay(problem: Problem, steps_per_batch: int, learning_rate: float) -> float:
    """Decay alone shrinks the weights by at most e^0.8, since more cost a long run its return."""
    if has_hard_limit(problem.constraints):
        return Optimiser.weight_decay  # with less, a policy cuts it finer and slips more often
    steps = problem.iterations * steps_per_batch
    return min(Optimiser.weight_decay, 0.8 / (steps * learning_rate / 2))


def tail_ppo_last_noise(problem: Problem) -> float:
    """Under a limit of 0 the noise is the margin, so there is half as much again. Under an
    objective there is little, or the tail that is trained for would be that of the noise."""
    usual = problem.resolved["last_noise"]
    if any(map(is_hard_zero, problem.constraints)):
        return round(1.5 * usual, 6)
    return 0.04 if problem.has_objective else usual


def steps_are_few(env_info: EnvInfo, steps: int | None, tuned: bool) -> bool:
    """Whether tail-sac is the default, and not tail-ppo. `steps` are those that were asked for,
    and a task that is `tuned` has a preset for tail-ppo.

    tail-sac learns far more from a step, and tail-ppo far more from a second. tail-sac's critic has
    an output for each discrete action, its replay must hold enough observations, and its dial is
    steered by fresh episodes, of which a wide batch ends too few.
    """
    sizes = distribution_for(env_info.actions).size, env_info.factory.slots or 1
    if max(sizes) > 64 or env_info.observations.size > 2048:
        return False
    if steps is None:
        return not (env_info.cheap_steps or tuned)
    return steps <= (
        min(2_000 * env_info.horizon, 2_000_000) if env_info.cheap_steps else 3_000_000
    )


def history(env_info: EnvInfo, repeat: int) -> int:
    """The steps to remember, where the past helps. Each trebling costs only one more average."""
    return min(max(env_info.horizon // 8, 9 * repeat), 81 * repeat, env_info.horizon)


def lessons(env_info: EnvInfo, steps: int | None) -> int:
    """The steps in which a controller is imitated. A few dozen episodes show most of a rule."""
    wanted = min(max(30 * env_info.horizon, 10_000), 40_000)
    return min(wanted, steps // 20) if steps else wanted


def tail_sac(problem: Problem) -> dict[str, Any]:
    short, inputs = problem.is_short, problem.observations.readings
    simple = inputs <= 12
    sees_the_end = short or (simple and problem.bounded and not problem.ends_early)
    parent, inherited = (problem.parent.network.widths, 10**6) if problem.parent else ([], 0)
    return {
        # One for every second decision, and no more than two cores do in a few minutes.
        "updates": min(math.ceil(problem.all_decisions / 2), 125_000),
        # It takes at most 256 MB, because the replay is part of every checkpoint.
        "capacity": min(problem.all_decisions + inherited, 2**26 // row_size(problem)),
        "width": parent[0] if parent else 64,
        "critic_width": 64 if simple else 128,
        # Among a few readings the layers find each threshold by themselves.
        "curves": not simple,
        # With many inputs, a critic learns single steps by heart unless it keeps forgetting.
        "weight_decay": min(max(inputs / 85, 0.3), 0.7),
        # A discount spends today what should be stored. It pays only where the critic could not
        # see to the end anyway, as its errors over many inputs add up along a long episode;
        # and where episodes grow with skill, so that undiscounted values would never settle.
        "discount": 1.0 if sees_the_end else max(0.99**problem.repeat, 0.9),
        # Longer returns hold later actions that another price or budget chose. That is worth it
        # in long episodes, where one action does too little to show in the next state's value.
        "lookahead": 1 if short else 4 if sees_the_end or problem.actions.categorical else 3,
    }


def tail_sac_floor(problem: Problem, discount: float) -> float:
    """The plain cost stands in for the part of an episode that the discount hides."""
    return 0.5 * (1 - discount**problem.decisions)


def tail_sac_schedule(problem: Problem) -> Schedule:
    """Few slots end their episodes soon after they begin, so the dial is steered by fresh ones."""
    slots = _power_of_two(
        problem.all_decisions / problem.decisions / 60, 4, most_slots(dialled=True)
    )
    size = _power_of_two(problem.all_decisions / 1000, 64, 1024)
    steps = min(max(2_000 * problem.horizon, 200_000), 1_000_000)  # a tail needs many episodes
    iterations = max(1, problem.all_decisions // size // 100)
    return Schedule(steps, slots, None, iterations, batch_size=size, dialled=True)


def sac_updates(problem: Problem) -> int:
    """One for every four decisions, with a cap that keeps a long run to minutes."""
    return min(math.ceil(problem.all_decisions / 4), 200_000)


def gsbf_updates(problem: Problem) -> int:
    """Far fewer than SAC's, since each differentiates through whole episodes."""
    return min(math.ceil(problem.all_decisions / 100), 2000)


def replay_capacity(problem: Problem) -> int:
    """It takes at most 64 MB, because the buffer is part of every checkpoint."""
    row = 2 * problem.observations.size + distribution_for(problem.actions).size + 8
    return max(min(problem.all_decisions, 2**24 // row, 10**6), 1)


def steps(env_info: EnvInfo, goals: Sequence[Constraint], tuned: int | None) -> int:
    """A tail is learnt from whole episodes, so the steps grow with the horizon. As an objective it
    has no reward beside it, and rests on rarer events, so it gets more where they take seconds.
    `tuned` are a built-in task's own."""
    if not env_info.cheap_steps:
        return tuned or max(2_000_000, 1_000 * env_info.horizon)
    usual = tuned or min(max(250_000 * env_info.horizon, 3_000_000), 100_000_000)
    return max(usual, min(8 * usual, 30_000_000)) if objective_of(goals) != MEAN_RETURN else usual


def batch(env_info: EnvInfo, steps: int, repeat: int, hard: bool) -> tuple[int, int]:
    """Slots, and decisions in a batch. A small budget gets small batches, so that it has enough.

    They stay as large as they can, since advantages are standardised: a batch that holds no bad
    episode moves the policy as far as one that does, whatever the multiplier.
    """
    decisions, horizon = steps / repeat, env_info.horizon / repeat
    if env_info.cheap_steps:
        most = _power_of_two(4 * horizon, 256, 1024)
        if not on_cpu():
            # A large batch takes a GPU little longer than a small one, but leaves fewer iterations.
            # A hard limit needs the most of those, as its multiplier has the furthest to rise.
            most = _power_of_two(decisions / 32 / 1000, 8 * most, (8 if hard else GPU_SCALE) * most)
        slots = _power_of_two(decisions / 32 / 400, 16, most)
        size = slots * 32
    else:
        size = _power_of_two(decisions / 64, 256, 2048)
        # Each call of the policy is shared among the slots, so short episodes get more of them.
        slots = max(size // _power_of_two(horizon, 32, 64), 16)
    while size * env_info.observations.size > 2**26:  # which is 256 MB of observations
        slots, size = max(slots // 2, 1), size // 2
    return slots, size


def most_slots(dialled: bool) -> int:
    """The most that `tail_sac_schedule` or `batch` gives an environment that Python steps."""
    return 16 if dialled else 64


def iterations_in_a_round(env_info: EnvInfo, iterations: int, steps_in_each: int) -> int:
    """Aim at 100 rounds. Only whole ones are saved, so one is what an interruption can lose."""
    most_steps = 2_000_000 * (1 if on_cpu() else GPU_SCALE) if env_info.cheap_steps else 4096
    return max(1, min(iterations // 100, most_steps // steps_in_each))


def episodes(
    env_info: EnvInfo, constraints: Sequence[Constraint], steps: int, dialled: bool = False
) -> int:
    """A verdict gets what its thinnest tail needs, and more while that costs little.

    A dialled policy trains on few steps, and what its verdict saved it would pay in margin.
    """
    if dialled:
        steps = 16 * steps if env_info.cheap_steps else max(steps, min(16 * steps, 600_000))

    def needed(constraint: Constraint) -> int:
        in_tail = FEWEST_IN_TAIL if isinstance(constraint.measure, CVaR) else 30
        return math.ceil(round(in_tail / constraint.tail_share, 6))

    if not constraints:
        return UNCONSTRAINED_EPISODES
    share = 1 / 4 if env_info.cheap_steps else 1 / 6
    affordable = min(share * steps, 10_000_000) / env_info.horizon if env_info.bounded else 0
    return min(max(1_000, *map(needed, constraints), int(affordable // 1000) * 1000), MOST_EPISODES)


def validation(env_info: EnvInfo, steps: int, episodes: int) -> tuple[int, int]:
    """Candidates, and episodes for each. There are four snapshots at three temperatures."""
    each = math.ceil(episodes / 4)
    affordable = int(VALIDATION_SHARE * steps / (each * env_info.horizon))
    return 12 if env_info.cheap_steps else min(max(affordable, 1), 12), each


def calibration(env_info: EnvInfo, steps: int, episodes: int) -> tuple[int, int]:
    """Rounds, and episodes in each. More than half of the verdict's would hardly cut the margin."""
    affordable = max(VALIDATION_SHARE * steps, min(steps, 40_000)) / env_info.horizon
    total = episodes / 2 if env_info.cheap_steps else min(affordable, episodes / 2)
    return CALIBRATION_ROUNDS, max(math.ceil(total / CALIBRATION_ROUNDS), 2)


def recalibration(episodes: int) -> tuple[int, int]:
    """For another limit the dial starts further off, so there are more rounds."""
    return 2 * CALIBRATION_ROUNDS, max(math.ceil(episodes / 2 / CALIBRATION_ROUNDS), 2)


def _power_of_two(value: float, low: int, high: int) -> int:
    return min(max(2 ** round(math.log2(value)), low), high)
