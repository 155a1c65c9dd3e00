"""The page that compares many runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tailbound.reports import comparisons, curves, stress_charts
from tailbound.reports.look import SERIES
from tailbound.reports.page import Chart, Figure, Page, Section, Table, counted, sentence
from tailbound.risk.constraint import MEAN_RETURN
from tailbound.runs.saved import load_metrics
from tailbound.sweeps.results import STATUSES, Result
from tailbound.sweeps.summary import Row, grouped, rows_of
from tailbound.sweeps.tables import HEADER, line_of
from tailbound.text import figure

MOST_ILLUSTRATED = 24
"""Sections. Tables are always whole."""
MOST_METHODS = 30
FOOTNOTE = (
    "Each run is judged on its own fresh episodes, at 95% confidence. Risk is the mean over seeds, "
    "none of which is ever left out. A bootstrap interval from fewer than about ten seeds is too "
    "narrow, so read it with the seeds themselves."
)


def page(title: str, results: Sequence[Result]) -> Page:
    rows = rows_of(results)
    tasks, methods = grouped(rows, lambda row: row.task), grouped(rows, lambda row: row.method)
    sizes = {"run": results, "task": tasks, "method": methods}
    subtitle = ", ".join(counted(len(items), noun) for noun, items in sizes.items())
    counts = Counter(result.status for result in results)
    figures = [
        Figure(status.capitalize(), f"{counts[status]:,}", f"of {counted(len(results), 'run')}")
        for status in reversed(STATUSES)
        if counts[status] and counts["unconstrained"] < len(results)
    ]
    sections, footnote = [*_failures(results)], FOOTNOTE
    for task, own in tasks.items():
        colours = _colours(list(methods), own)
        if len(sections) < MOST_ILLUSTRATED:
            sections += _prices(task, own, colours)
        for rivals in grouped(own, lambda row: row.constraints).values():
            sections.append(_contest(rivals, colours, len(sections) < MOST_ILLUSTRATED))
        sections += stress_charts.sections(own, colours)
    if len(sections) > MOST_ILLUSTRATED:
        footnote += f" Methods are drawn only in the first {MOST_ILLUSTRATED} sections."
    return Page(title, subtitle, [], figures, sections, footnote)


def _colours(everywhere: Sequence[str], rows: Sequence[Row]) -> dict[str, str]:
    """A method keeps its colour down the page, if there are enough to go round."""
    names = everywhere if len(everywhere) <= len(SERIES) else dict.fromkeys(r.method for r in rows)
    return dict(zip(names, SERIES, strict=False))


def _failures(results: Sequence[Result]) -> Iterator[Section]:
    if failed := [(str(r.path), r.error or "") for r in results if r.status == "failed"]:
        text = "They count as not met. Each has a log beside its folder."
        table = Table(("Run", "Error"), failed)
        yield Section(counted(len(failed), "failed run"), text, table=table, folded=len(failed) > 5)


def _prices(task: str, rows: Sequence[Row], colours: Mapping[str, str]) -> Iterator[Section]:
    finished = [row for row in rows if row.finished]
    free = max((row for row in finished if not row.constraints), key=_mean_return, default=None)
    single = [row for row in finished if len(row.constraints) == 1]
    for (quantity, _), own in grouped(single, _limited).items():
        if len({row.constraints for row in own}) < 2:
            continue
        drawn = [row for row in own if row.method in colours]
        text, charts = _price_in_words(own, free), []
        if drawn:
            charts.append(comparisons.price_of_safety(drawn, colours, free))
            charts.append(comparisons.risk_against_limit(drawn, colours))
        if len(drawn) < len(own):
            text += f" Only the first {len(colours)} methods are drawn."
        title, subject = f"{task}: the price of safety", f"{task} {quantity}"
        yield Section(title, text, charts=charts, subject=subject)


def _limited(row: Row) -> tuple[str, bool]:
    return row.constraints[0].quantity, row.constraints[0].is_ceiling


def _price_in_words(rows: Sequence[Row], free: Row | None) -> str:
    by_limit = grouped((row for row in rows if row.all_met), lambda row: row.constraints[0])
    if not by_limit:
        return "No method met any of these limits in every seed."
    ordered = sorted(by_limit, key=lambda c: c.limit if c.is_ceiling else -c.limit)
    ends = [max(by_limit[c], key=_mean_return) for c in dict.fromkeys([ordered[0], ordered[-1]])]
    parts = [f"{figure(_mean_return(row))} under {row.constraints[0]}" for row in ends]
    ending = f" With no limit it is {figure(_mean_return(free))}." if free else ""
    return f"The best return that is met in every seed is {', and '.join(parts)}.{ending}"


def _contest(rows: Sequence[Row], colours: Mapping[str, str], illustrated: bool) -> Section:
    constraints, finished = rows[0].constraints, [row for row in rows if row.finished]
    lines = [line_of(row)[2:] for row in rows]
    table = Table(HEADER[2:], lines, (1, 2, 3, 4), [row.status for row in rows])
    text = "Risk is the mean return of the worst 10% of episodes."
    goal = finished[0].goal if finished else MEAN_RETURN
    aim = "highest return" if goal == MEAN_RETURN else f"best {goal.quantity}"
    if constraints:
        best = max((row for row in rows if row.all_met), key=lambda row: row.merit, default=None)
        outcome = (
            f"The {aim} that is met in every seed is that of {best.method}."
            if best
            else "No method is met in every seed."
        )
        text = f"{sentence('; '.join(c.in_words() for c in constraints))} {outcome}"
    if goal != MEAN_RETURN:
        last = f"The last risk is the objective, which is to {goal}."
        text = f"{text} {last}" if constraints else last.replace("last ", "")
    charts = _charts(finished, colours) if illustrated and 0 < len(finished) <= MOST_METHODS else []
    title = f"{rows[0].task}: {'; '.join(map(str, constraints)) or 'no constraint'}"
    return Section(title, text, table=table, charts=charts, subject=title)


def _charts(rows: Sequence[Row], colours: Mapping[str, str]) -> list[Chart]:
    charts = [comparisons.returns(rows)]
    charts += [comparisons.risks(rows, index) for index in range(len(rows[0].measured))]
    if not all(row.method in colours for row in rows):
        return charts
    runs = {row.method: [load_metrics(result.path) for result in row.finished] for row in rows}
    return charts + curves.of_methods(runs, colours, rows[0].constraints)


def _mean_return(row: Row) -> float:
    return float(row.returns.mean())
