"""What the solver found."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tailbound.exact.policy import TablePolicy
from tailbound.risk.grammar import parse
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

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "policy"}

    def __str__(self) -> str:
        best = "" if self.mean_return is None else figure(self.mean_return, digits=6)
        if self.status == "optimal":
            lines = [f"OPTIMAL  the highest mean return is {best}", *_stated(self.risks, "is")]
        else:
            lines = ["IMPOSSIBLE  no policy keeps every limit"]
            lines += _stated(self.least_risks, "is at best")
            conflict = "even at those values, the constraints cannot be kept together"
            lines.append(f"the highest mean return is then {best}" if best else conflict)
        return "\n     ".join(lines)


def _stated(risks: dict[str, float], verb: str) -> list[str]:
    constraints = map(parse, risks)
    return [
        f"{c.quantity} {verb} {figure(risk, digits=6)}; the limit is {number(c.limit)}"
        for c, risk in zip(constraints, risks.values(), strict=True)
    ]
