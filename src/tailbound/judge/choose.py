"""Which of a run's late policies to ship."""

from collections.abc import Sequence
from typing import NamedTuple

from tailbound.policy.policy import Policy
from tailbound.risk.check import means_never
from tailbound.risk.constraint import MEAN_RETURN, Constraint, Objective, limits_of, objective_of
from tailbound.risk.forecast import NOISE_MARGIN, forecast
from tailbound.risk.history import History
from tailbound.risk.measures import Floats
from tailbound.risk.objective import standard_error
from tailbound.risk.totals import Total
from tailbound.rollout.segment import Episodes, histories_beside

NEGLIGIBLE = 0.002


class Candidate(NamedTuple):
    policy: Policy
    totals: Floats
    """Those of the objective."""
    excess: float
    """How far U + 3h is past what would pass, relative to the limit, for the worst constraint."""
    brittle: bool = False
    """One episode over a limit would fail it: the limit is a "never", or the tail sits on it."""


class Choice(NamedTuple):
    policy: Policy
    validated: Episodes
    histories: dict[Total, History]
    """They come from its validation, and from what training and other candidates tell of it."""
    within_limits: bool
    """Whether its risks in validation were."""
    round: int = 0
    """Whose seeds it was validated on."""
    untrained: bool = False
    """It is the imitation that training began with."""


def candidates(snapshots: Sequence[Policy], deterministic: bool) -> list[Policy]:
    """Each snapshot at each temperature, the most promising first."""
    if deterministic:
        return [policy.cooled(0) for policy in snapshots]
    extremes = [policy.cooled(factor) for policy in snapshots for factor in (0, 1)]
    return extremes + [policy.cooled(0.5) for policy in snapshots]


def choose(
    plays: Sequence[tuple[Policy, Episodes]],
    goals: Sequence[Constraint],
    totals: tuple[Total, ...],
    training: Sequence[Episodes],
    episodes: int,
) -> Choice:
    """The best objective that should pass a test of `episodes`, or else the lowest risk."""
    constraints, objective = limits_of(goals), objective_of(goals)
    others = [*training, *(played for _, played in plays)]

    def candidate(policy: Policy, played: Episodes) -> Candidate:
        excesses, brittle, seen = [], False, histories_beside(played, others, totals)
        for c in constraints:
            outlook = forecast(c, played.totals[:, totals.index(c.total)], seen[c.total], episodes)
            beyond = outlook.upper + NOISE_MARGIN * outlook.noise - outlook.passing
            excesses.append(beyond / (abs(c.allowed) or 1.0))
            brittle |= (
                _one_slip_away(c, seen[c.total]) or c.allowed < outlook.upper <= outlook.passing
            )
        own = played.totals[:, totals.index(objective.total)]
        return Candidate(policy, own, max(excesses, default=0), brittle)

    best = best_of([candidate(*play) for play in plays], objective).policy
    validated = next(played for policy, played in plays if policy is best)
    within = all(
        c.risk(validated.totals[:, totals.index(c.total)]) <= c.allowed for c in constraints
    )
    return Choice(best, validated, histories_beside(validated, others, totals), within)


def or_first(
    choice: Choice,
    first: Policy,
    played: Episodes,
    goals: Sequence[Constraint],
    totals: tuple[Total, ...],
) -> Choice:
    """The policy that training began with, unless the choice betters it on the same seeds."""

    def rank(episodes: Episodes) -> tuple[bool, float]:
        column, objective = dict(zip(totals, episodes.totals.T, strict=True)), objective_of(goals)
        # A risk that is past its limit by no more than its noise may well be within it.
        excesses = [
            (
                c.risk(column[c.total])
                - standard_error(c, column[c.total]) * (not c.counts_episodes)
                - c.allowed
            )
            / (abs(c.allowed) or 1)
            for c in limits_of(goals)
        ]
        if (excess := max(excesses, default=0)) > 0:
            return False, -excess
        return True, objective.merit(column[objective.total])

    if rank(choice.validated) >= (ranked := rank(played)):
        return choice
    histories = histories_beside(played, [choice.validated], totals)
    return Choice(first, played, histories, ranked[0], untrained=True)


def _one_slip_away(constraint: Constraint, history: History) -> bool:
    near = history.recent_worst(constraint.sign) + history.step > constraint.threshold
    return near and means_never(constraint, history)


def best_of(options: Sequence[Candidate], objective: Objective = MEAN_RETURN) -> Candidate:
    """Among those that validation cannot tell apart, the coldest policy wins.

    Action noise makes rare mistakes that n/4 episodes miss and the verdict's n then find.
    Where one would be fatal, the coldest wins at any return.
    """
    lowest = max(min(candidate.excess for candidate in options), 0)
    eligible = [candidate for candidate in options if candidate.excess <= lowest]

    def merit(candidate: Candidate) -> float:
        return objective.merit(candidate.totals)

    leader = max(eligible, key=merit)
    level = merit(leader) - standard_error(objective, leader.totals)
    level -= NEGLIGIBLE * abs(merit(leader))
    tied = [each for each in eligible if leader.brittle or merit(each) >= level]
    return min(tied, key=lambda each: (float(each.policy.temperature), -merit(each)))
