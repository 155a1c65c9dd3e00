"""Results as text: a CSV row for each run, and a grouped table. A name stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tailbound.risk.constraint import MEAN_RETURN, PLAIN_RISK, goals_of
from tailbound.sweeps.cell import as_text
from tailbound.sweeps.results import STATUSES, Result, folder_of
from tailbound.sweeps.summary import Row
from tailbound.text import aligned, figure

Format = Literal["text", "markdown", "latex"]

LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ or a rule, these would be arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<=": r"$\le$",
    ">=": r"$\ge$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}


class Line(NamedTuple):
    task: str
    constraint: str
    method: str
    mean_return: str
    interval: str
    risk: str
    worst_risk: str
    seeds: str


HEADER = Line(
    "Task", "Constraint", "Method", "Return", "95% interval", "Risk", "Worst seed", "Seeds"
)


def line_of(row: Row) -> Line:
    goals = [*row.results[0].constraints, *map(str, goals_of((), row.goal))]
    limits = "; ".join(goals) or f"none; risk is {PLAIN_RISK.quantity}"
    task, method = (" ".join(name.split()) for name in (row.task, row.method))
    if not row.finished:
        return Line(task, limits, method, "", "", "", "", seeds_in_words(row))
    sides: list[Any] = [constraint.limit for constraint in row.constraints]
    sides += [None] * (len(row.measured) - len(sides))
    return Line(
        task,
        limits,
        method,
        figure(row.returns.mean()),
        " to ".join(map(figure, row.interval or ())),
        "; ".join(figure(row.risks(i).mean(), limit) for i, limit in enumerate(sides)),
        "; ".join(figure(row.worst_risk(i), limit) for i, limit in enumerate(sides)),
        seeds_in_words(row),
    )


def seeds_in_words(row: Row) -> str:
    counts, seeds = row.statuses, len(row.results)
    first = (
        f"{counts['met']}/{seeds} met" if row.constraints else f"{len(row.finished)}/{seeds} run"
    )
    others = STATUSES[: STATUSES.index("met")]
    return ", ".join(
        [first, *(f"{counts[status]} {status}" for status in others if counts[status])]
    )


def table(rows: Sequence[Row], form: Format) -> str:
    return FORMATS[form]([HEADER, *map(line_of, rows)])


def _text(lines: Sequence[Line]) -> str:
    """A heading for each task and constraint keeps the lines short."""
    header, *body = aligned([line[2:] for line in lines], left=[0, -1])
    text, heading = [f"  {header}"], None
    for line, shown in zip(lines[1:], body, strict=True):
        if heading != (heading := line[:2]):
            text.append(": ".join(heading))
        text.append(f"  {shown}")
    return "\n".join(text)


def _markdown(lines: Sequence[Line]) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]|&$~]|<(?![= ])", r"\\\g<0>", cell)

    header, *body = (f"| {' | '.join(map(escaped, line))} |" for line in lines)
    return "\n".join([header, "|---|---|---|--:|--:|--:|--:|---|", *body])


def _latex(lines: Sequence[Line]) -> str:
    """It needs the package booktabs."""
    special = re.compile("|".join(map(re.escape, LATEX)))
    header, *body = (
        " & ".join(special.sub(lambda found: LATEX[found[0]], cell) for cell in line) + r" \\"
        for line in lines
    )
    top = [r"\begin{tabular}{lllrrrrl}", r"\toprule", header, r"\midrule"]
    return "\n".join([*top, *body, r"\bottomrule", r"\end{tabular}"])


FORMATS: dict[str, Callable[[Sequence[Line]], str]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
}


def record_of(result: Result, out: Path) -> dict[str, Any]:
    """The columns that every run has, with a further set for each constraint after the first."""
    record: dict[str, Any] = {
        "env": result.env,
        "constraint": "; ".join(result.constraints) or "none",
        "method": result.method,
        "seed": result.seed,
        "status": result.status,
        "return": result.mean_return,
        **dict.fromkeys(["risk", "lower", "upper", "limit"]),
        "steps_trained": result.steps,
        "episodes_judged": result.episodes,
        "seconds": result.seconds,
        "folder": folder_of(result, out),
        "error": result.error,
    }
    record["risk"] = next(iter(result.risks), None)
    for number, check in enumerate(result.checks, 1):
        suffix = f"_{number}" * (number > 1)
        figures = {"risk": check.estimate, "lower": check.lower, "upper": check.upper}
        record |= {
            name + suffix: value for name, value in {**figures, "limit": check.limit}.items()
        }
    if (found := result.objective) and result.goal != MEAN_RETURN:
        record |= {
            f"objective_{name}": vars(found)[name] for name in ("estimate", "lower", "upper")
        }
    if theirs := result.baseline:
        record |= {f"baseline_{name}": theirs[name] for name in ("status", "mean_return")}
        record |= {
            f"gain_{name}": theirs["difference"][name] for name in ("estimate", "lower", "upper")
        }
    # A setting of the user's own method may be named like a result, which it must not replace.
    return record | {"setting_" * (k in record) + k: v for k, v in dict(result.options).items()}


def as_csv(results: Sequence[Result], out: Path) -> str:
    records, text = [record_of(result, out) for result in results], io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in records for name in row)))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in records)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r\n]", text) else text
