"""What the solver found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tailbound.exact.policy import TablePolicy
from tailbound.risk.constraint import MEAN_RETURN
from tailbound.risk.grammar import parse, parse_objective
from tailbound.risk.objective import Estimate
from tailbound.text import figure, number


@dataclass(frozen=True, eq=False)
class Solution:
    """`str()` says it in words. Risks are by constraint, in the units of its limit.

    Where a limit is impossible, the policy is the best one at the least risk instead. There is
    none if the constraints contradict each other even then.
    """

    status: Literal["optimal", "impossible"]
    mean_return: float | None
    policy: TablePolicy | None = field(repr=False)
    risks: dict[str, float]
    """The policy's risk under each constraint."""
    least_risks: dict[str, float]
    """If impossible: the best that any policy can do on each constraint, taken alone."""
    objective: Estimate | None = None
    """It is exact, so its interval has no width."""

    def to_json(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name != "policy"}
        return plain | {"objective": self.objective and asdict(self.objective)}

    def __str__(self) -> str:
        best = "" if self.mean_return is None else figure(self.mean_return, digits=6)
        claim, rest = "the highest mean return is", []
        if self.objective and (goal := parse_objective(self.objective.objective)) != MEAN_RETURN:
            claim = f"the {'lowest' if goal.is_ceiling else 'highest'} {goal.quantity} is"
            best, rest = figure(self.objective.estimate, digits=6), [f"the mean return is {best}"]
        if self.status == "optimal":
            lines = [f"OPTIMAL  {claim} {best}", *_stated(self.risks, "is"), *rest]
        else:
            lines = ["IMPOSSIBLE  no policy keeps every limit"]
            lines += _stated(self.least_risks, "is at best")
            conflict = "even at those values, the constraints cannot be kept together"
            lines.append(f"{claim} then {best}" if best else conflict)
        return "\n     ".join(lines)


def _stated(risks: dict[str, float], verb: str) -> list[str]:
    constraints = map(parse, risks)
    return [
        f"{c.quantity} {verb} {figure(risk, digits=6)}; the limit is {number(c.limit)}"
        for c, risk in zip(constraints, risks.values(), strict=True)
    ]
