"""A verdict in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.host.ranges import ranges_in_words
from tailbound.risk.bounds import chance_upper
from tailbound.risk.check import Check
from tailbound.risk.constraint import MEAN_RETURN, Constraint
from tailbound.risk.grammar import parse
from tailbound.risk.measures import Worst
from tailbound.risk.objective import Estimate
from tailbound.text import figure, number

INDENT = " " * 5


def describe_check(check: Check, episodes: int) -> str:
    constraint = parse(check.constraint)
    lines = [
        f"{check.status.upper()}  {constraint.quantity} is {figure(check.estimate, check.limit)}"
        f"{confidence(check, constraint)}; the limit is {number(check.limit)} "
        f"({episodes:,} fresh episodes)",
        describe_tail(check, constraint, episodes),
    ]
    return f"\n{INDENT}".join([*lines, *caveats(check)])


def caveats(check: Check) -> list[str]:
    lines = []
    if check.by_allowance:
        lines.append("it spends exactly its budget, so the limit is shown to hold to within 1%")
    if check.reason:
        lines.append(check.reason)
    elif check.episodes_needed:
        lines.append(f"about {check.episodes_needed:,} episodes would probably settle it")
    elif check.status == "undecided":
        lines.append("it is too near the limit for more episodes to settle it")
    return lines


def describe_episodes(totals: Mapping[str, NDArray[np.float64]]) -> str:
    returns = totals["return"]
    error = standard_error(returns)
    same = len(returns) > 1 and all(np.ptp(column) == 0 for column in totals.values())
    text = f"return {figure(float(np.mean(returns)))}" + (
        "" if same else f" ± {figure(error, digits=2)}"
    )
    if same:
        text += "; every episode had the same totals, so this may be a test of one case"
    return INDENT + text


def standard_error(values: NDArray[np.float64]) -> float:
    return float(np.std(values)) / max(len(values) - 1, 1) ** 0.5


def confidence(check: Check, constraint: Constraint) -> str:
    """The bound that decided the check, or both where neither did."""
    lower, upper = (
        None if x is None else figure(x, check.limit) for x in (check.lower, check.upper)
    )
    if check.status == "undecided" and lower and upper:
        return f", and could be from {lower} to {upper}"
    wants_upper = constraint.is_ceiling != (check.status == "violated")
    bound, word = (upper, "at most") if wants_upper else (lower, "at least")
    if bound is None or isinstance(constraint.measure, Worst):
        return ""
    return f", {word} {bound} with 95% confidence"


def describe_tail(check: Check, constraint: Constraint, episodes: int) -> str:
    level = number(constraint.level)
    event = f"had a {constraint.total.name} {'above' if constraint.sign > 0 else 'below'} {level}"
    worst = f", and the worst had {figure(check.worst, float(level))}"
    if constraint.total.kind == "any":
        event, worst = f"raised {constraint.total.signal}", ""
    if check.share_over:
        return f"{figure(100 * check.share_over, digits=3)}% of episodes {event}{worst}"
    rarity = f"{1 / chance_upper(0, episodes):,.0f}"
    return f"no episode {event} (such episodes are rarer than 1 in {rarity}){worst}"


def describe_objective(found: Estimate) -> str:
    return f"the objective, {_quantity(found)}, is {figure(found.estimate)}{interval(found)}"


def interval(found: Estimate) -> str:
    lower, upper = (None if x is None else figure(x) for x in (found.lower, found.upper))
    if lower and upper:
        return f" (95% interval {lower} to {upper})"
    return f", and could be {'higher' if lower else 'lower'}" if lower or upper else ""


def describe_ranges(ranges: Mapping[str, Any]) -> str:
    return f"each episode drew its own {ranges_in_words(ranges)}"


def describe_baseline(
    name: str, status: str, mean: float, found: Estimate, checks: Sequence[Check], episodes: int
) -> str:
    figures = {"return": figure(mean)}
    if found.objective != str(MEAN_RETURN):
        figures[_quantity(found)] = figure(found.estimate)
    figures |= {parse(c.constraint).quantity: figure(c.estimate, c.limit) for c in checks}
    listed = ", ".join(f"{quantity} {value}" for quantity, value in figures.items())
    outcome = f"{status.upper()}, " * bool(checks)
    return f"the baseline, {name}, on {episodes:,} of the same seeds: {outcome}{listed}"


def describe_difference(gap: Estimate) -> str:
    shown = "+" * (gap.estimate > 0) + figure(gap.estimate)
    return f"this policy's {_quantity(gap)} less the baseline's is {shown}{interval(gap)}"


def describe_winner(better: str | None, status: str) -> str:
    """`status` is the baseline's."""
    keeps = "keeps the limit and " * (status != "unconstrained")
    if better == "baseline":
        return f"THE BASELINE {keeps.upper()}IS BETTER: keep it in service"
    if better == "policy":
        broken = ", as the baseline breaks the limit" * (status == "violated")
        return f"this policy {keeps}is better{broken}"
    return f"neither is shown to {'keep the limit and ' * bool(keeps)}be better"


def _quantity(found: Estimate) -> str:
    return found.objective.partition(" ")[2]
