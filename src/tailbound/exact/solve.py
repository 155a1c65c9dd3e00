"""The highest mean return that any policy can have under the constraints."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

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
from tailbound.risk.constraint import Constraint
from tailbound.risk.measures import CVaR, Quantile, Worst
from tailbound.risk.totals import signals_of

MOST_CASES, MOST_WORK = 2_000, 200_000_000


def solve(env_info: EnvInfo, constraints: Sequence[Constraint]) -> Solution:
    followed = totals_to_follow(constraints)
    graph = unfold(tables_of(env_info), env_info.signals, followed, env_info.horizon)
    linear, programme = Linear(graph, env_info.signals, followed), Programme(graph)
    _require_few_cases(linear, constraints)
    mixture, least = _best(linear, programme, constraints), {}
    if mixture is None:
        least = {c: _least_risk(linear, programme, c) for c in constraints}
        eased = [replace(c, limit=(max if c.is_ceiling else min)(c.limit, least[c])) for c in least]
        mixture = _best(linear, programme, eased)
    least_risks = {str(c): risk for c, risk in least.items()}
    if mixture is None:
        return Solution("impossible", None, None, {}, least_risks)
    return Solution(
        "impossible" if least else "optimal",
        float(mixture.summary[0]),
        _policy(env_info, constraints, linear, action_probabilities(programme, mixture)),
        {str(c): linear.value(c, mixture.summary) for c in constraints},
        least_risks,
    )


def _best(
    linear: Linear, programme: Programme, constraints: Sequence[Constraint]
) -> Mixture | None:
    best, none = None, np.zeros((0, linear.graph.signals + len(linear.graph.endings)))
    for case in product(*map(linear.cases, constraints)):
        to_beat = -np.inf if best is None else best.summary[0]
        best = programme.best(np.vstack([none, *case]), to_beat) or best
    return best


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
