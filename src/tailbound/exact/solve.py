"""The best objective that any policy can have under the constraints."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, cast

import numpy as np

from tailbound.envs.info import EnvInfo
from tailbound.errors import InputError
from tailbound.exact.graph import SMALLER, unfold
from tailbound.exact.linear import Linear, totals_to_follow
from tailbound.exact.policy import MEMORY_SIZE, TablePolicy, action_probabilities
from tailbound.exact.programme import Mixture, Programme
from tailbound.exact.solution import Solution
from tailbound.exact.tables import tables_of
from tailbound.policy.episode import Interface
from tailbound.policy.origin import Origin
from tailbound.risk.constraint import MEAN_RETURN, Constraint, Objective, limits_of, objective_of
from tailbound.risk.measures import BestCVaR, Chance, CVaR, Quantile, Worst
from tailbound.risk.objective import Estimate
from tailbound.risk.totals import signals_of

MOST_CASES, MOST_WORK = 2_000, 200_000_000


def solve(env_info: EnvInfo, goals: Sequence[Constraint]) -> Solution:
    followed, constraints, objective = (
        totals_to_follow(goals),
        limits_of(goals),
        objective_of(goals),
    )
    graph = unfold(tables_of(env_info), env_info.signals, followed, env_info.horizon)
    linear, programme = Linear(graph, env_info.signals, followed), Programme(graph)
    _require_few_cases(linear, goals)
    mixture, least, held = _best(linear, programme, constraints), {}, list(constraints)
    if mixture is None:
        least = {c: _least_risk(linear, programme, c) for c in constraints}
        held = [replace(c, limit=(max if c.is_ceiling else min)(c.limit, least[c])) for c in least]
        mixture = _best(linear, programme, held)
    least_risks = {str(c): risk for c, risk in least.items()}
    if mixture is None:
        return Solution("impossible", None, None, {}, least_risks)
    if objective != MEAN_RETURN:
        mixture = _optimal(linear, programme, held, objective)
    value = linear.value(objective, mixture.summary)
    return Solution(
        "impossible" if least else "optimal",
        float(mixture.summary[0]),
        _policy(env_info, goals, linear, action_probabilities(programme, mixture)),
        {str(c): linear.value(c, mixture.summary) for c in constraints},
        least_risks,
        Estimate(str(objective), value, value, value),
    )


def _best(
    linear: Linear, programme: Programme, constraints: Sequence[Constraint], gains: Any = None
) -> Mixture | None:
    """The highest mean return, or else the most of any one of the `gains`."""
    none, best = np.zeros((0, linear.graph.signals + len(linear.graph.endings))), None
    gains, to_beat = np.eye(1, none.shape[1]) if gains is None else gains, -np.inf
    for gain, *case in product(gains, *map(linear.cases, constraints)):
        if found := programme.best(np.vstack([none, *case]), to_beat, gain):
            best, to_beat = found, gain @ found.summary
    return best


def _optimal(
    linear: Linear, programme: Programme, held: Sequence[Constraint], objective: Objective
) -> Mixture:
    """Among the policies with the best objective, the one with the highest mean return."""

    def within(risk: float) -> Mixture | None:
        limit = risk if isinstance(objective.measure, Chance) else objective.sign * risk
        return _best(linear, programme, [*held, replace(objective, limit=limit)])

    if isinstance(objective.measure, Worst | Quantile | BestCVaR):
        # The first two are always a value that the total can take. The third is bisected finely.
        risks = np.unique(linear.losses(objective))
        steps = 2**30 if isinstance(objective.measure, BestCVaR) else len(risks) - 1
        places = np.linspace(0, steps, len(risks))
        at = partial(np.interp, xp=places, fp=risks)
        first = bisect_left(range(steps), True, key=lambda step: bool(within(float(at(step)))))
        return cast(Mixture, within(float(at(first))))
    cases = linear.cases(replace(objective, limit=0.0), beyond=True)
    least = cast(Mixture, _best(linear, programme, held, [-case[0] for case in cases]))
    return within(min(float(case[0] @ least.summary) for case in cases)) or least


def _least_risk(linear: Linear, programme: Programme, constraint: Constraint) -> float:
    if isinstance(constraint.measure, Worst | Quantile):
        # These are always a value that the total can take.
        def possible(limit: float) -> bool:
            return _best(linear, programme, [replace(constraint, limit=limit)]) is not None

        limits = (constraint.sign * np.unique(linear.losses(constraint)) + 0.0).tolist()
        return limits[bisect_left(limits, True, key=possible)]
    excess = min(map(programme.least_excess, linear.cases(constraint, beyond=True)))
    least = constraint.limit + (excess if constraint.is_ceiling else -excess)
    return float(f"{least:.12g}")


def _require_few_cases(linear: Linear, constraints: Sequence[Constraint]) -> None:
    tails = [c for c in constraints if isinstance(c.measure, CVaR)]
    cases = math.prod(len(np.unique(linear.losses(c))) for c in tails)
    most = min(MOST_CASES, MOST_WORK // linear.graph.transitions)
    if cases > most:
        raise InputError(
            f"cvar takes a programme for each value of the total: {cases:,} here, and the "
            f"solver's limit at this size is {most:,}. {SMALLER}"
        )


def _policy(
    env_info: EnvInfo,
    constraints: Sequence[Constraint],
    linear: Linear,
    probabilities: list[np.ndarray],
) -> TablePolicy:
    signals = signals_of(linear.followed)
    columns = [env_info.signals.index(signal) for signal in signals]
    omitted = np.isnan(linear.graph.tables.signals)
    optional = tuple(s for s in signals if omitted[..., env_info.signals.index(s)].any())
    interface = Interface(
        env_info.observations, env_info.actions, signals, optional, MEMORY_SIZE, 1
    )
    return TablePolicy(
        linear.graph, probabilities, columns, interface, Origin.of(env_info, constraints)
    )
