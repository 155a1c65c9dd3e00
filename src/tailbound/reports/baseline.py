"""A policy beside the controller that it would replace."""

import numpy as np

from tailbound.judge.verdict import Comparison, Verdict
from tailbound.judge.wording import describe_difference, describe_winner
from tailbound.reports.look import BLUE, FAINT, SERIES, add_legend, mark_limit, new_axes
from tailbound.reports.page import Chart, Section, Statement, Table, sentence
from tailbound.reports.totals import bin_edges
from tailbound.risk.constraint import MEAN_RETURN
from tailbound.risk.grammar import parse
from tailbound.text import figure

MOST_POINTS = 400


def statement(against: Comparison) -> Statement:
    winner = describe_winner(against.better, against.verdict.status).capitalize()
    gaps = dict.fromkeys([against.objective_difference, against.difference])
    text = " ".join(sentence(describe_difference(gap)) for gap in gaps)
    badge = {"policy": "better", "baseline": "worse", None: "unclear"}[against.better]
    return Statement(badge, f"{winner}.", f"The baseline is {against.name}. {text}")


def section(ours: Verdict, against: Comparison) -> Section:
    both, own = {"This policy": ours, "The baseline": against.verdict}, ours.goal != MEAN_RETURN
    constraints = [parse(check.constraint) for check in ours.checks]
    header = [
        "Policy",
        "Mean return",
        *[ours.goal.quantity] * own,
        *(c.quantity for c in constraints),
    ]
    rows = [
        [
            name,
            figure(verdict.mean_return),
            *[figure(verdict.objective.estimate)] * own,
            *(figure(check.estimate, check.limit) for check in verdict.checks),
            verdict.status,
        ]
        for name, verdict in both.items()
    ]
    table = Table([*header, "Verdict"], rows, range(1, len(header)), [row[-1] for row in rows])
    levels = {c.total.name: c.level for c in constraints if c.total.kind != "any"}
    charts = [_differences(ours, against), *(_ranked(both, n, levels.get(n)) for n in ours.totals)]
    text = f"It played {against.verdict.episodes:,} of the same seeds."
    return Section("Against the baseline", text, table, charts, subject="baseline")


def _differences(ours: Verdict, against: Comparison) -> Chart:
    theirs = against.verdict.totals["return"]
    gaps = ours.totals["return"][: len(theirs)] - theirs
    axes = new_axes("our return less the baseline's", "episodes")
    axes.hist(gaps, bin_edges(gaps).tolist(), color=BLUE, rwidth=0.88)
    axes.axvline(0, color=FAINT, linewidth=1)
    more, less = (figure(100 * float(np.mean(side)), digits=2) for side in (gaps > 0, gaps < 0))
    caption = f"This policy earned more on {more}% of the seeds, and less on {less}%."
    return Chart("Seed by seed", caption, axes.figure)


def _ranked(both: dict[str, Verdict], total: str, limit: float | None) -> Chart:
    axes, shares = new_axes("percentile of episodes", total), np.linspace(0, 100, MOST_POINTS)
    handles = [
        axes.plot(shares, np.percentile(v.totals[total], shares), color=colour, label=name.lower())[
            0
        ]
        for (name, v), colour in zip(both.items(), SERIES, strict=False)
    ]
    add_legend(axes, handles if limit is None else [*handles, mark_limit(axes, limit)])
    caption = "Each policy's episodes in order, from the lowest to the highest."
    return Chart(f"Both policies: {total}", caption, axes.figure)
