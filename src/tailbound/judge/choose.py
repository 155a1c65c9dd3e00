"""Which of a run's late policies to ship."""

from collections.abc import Sequence
from typing import NamedTuple

from tailbound.policy.policy import Policy
from tailbound.risk.check import means_never
from tailbound.risk.constraint import Constraint
from tailbound.risk.forecast import NOISE_MARGIN, forecast
from tailbound.risk.history import History
from tailbound.risk.measures import Floats
from tailbound.risk.totals import Total
from tailbound.rollout.segment import Episodes, histories_beside

NEGLIGIBLE = 0.002


class Candidate(NamedTuple):
    policy: Policy
    returns: Floats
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


def candidates(snapshots: Sequence[Policy], deterministic: bool) -> list[Policy]:
    """Each snapshot at each temperature, the most promising first."""
    if deterministic:
        return [policy.cooled(0) for policy in snapshots]
    extremes = [policy.cooled(factor) for policy in snapshots for factor in (0, 1)]
    return extremes + [policy.cooled(0.5) for policy in snapshots]


def choose(
    plays: Sequence[tuple[Policy, Episodes]],
    constraints: Sequence[Constraint],
    totals: tuple[Total, ...],
    training: Sequence[Episodes],
    episodes: int,
) -> Choice:
    """The best return that should pass a test of `episodes`, or else the lowest risk."""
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
        return Candidate(policy, played.totals[:, 0], max(excesses, default=0), brittle)

    best = best_of([candidate(*play) for play in plays]).policy
    validated = next(played for policy, played in plays if policy is best)
    within = all(
        c.risk(validated.totals[:, totals.index(c.total)]) <= c.allowed for c in constraints
    )
    return Choice(best, validated, histories_beside(validated, others, totals), within)


def _one_slip_away(constraint: Constraint, history: History) -> bool:
    near = history.recent_worst(constraint.sign) + history.step > constraint.threshold
    return near and means_never(constraint, history)


def best_of(options: Sequence[Candidate]) -> Candidate:
    """Among returns that validation cannot tell apart, the coldest policy wins.

    Action noise makes rare mistakes that n/4 episodes miss and the verdict's n then find.
    Where one would be fatal, the coldest wins at any return.
    """
    lowest = max(min(candidate.excess for candidate in options), 0)
    eligible = [candidate for candidate in options if candidate.excess <= lowest]
    leader = max(eligible, key=lambda candidate: candidate.returns.mean())
    best = leader.returns
    level = best.mean() - best.std() / len(best) ** 0.5 - NEGLIGIBLE * abs(best.mean())
    tied = [each for each in eligible if leader.brittle or each.returns.mean() >= level]
    return min(tied, key=lambda each: (float(each.policy.temperature), -each.returns.mean()))
