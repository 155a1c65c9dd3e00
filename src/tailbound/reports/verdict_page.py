"""What a page says of one verdict, whoever's policy it is on."""

from tailbound.judge.verdict import Verdict
from tailbound.judge.wording import (
    caveats,
    confidence,
    describe_ranges,
    describe_tail,
    interval,
    standard_error,
)
from tailbound.reports import baseline, totals
from tailbound.reports.page import Figure, Page, Section, Statement, sentence
from tailbound.risk.check import Check
from tailbound.risk.constraint import MEAN_RETURN, PLAIN_RISK, goals_of
from tailbound.risk.grammar import parse
from tailbound.text import figure, number

FOOTNOTE = (
    "“Met” is a statement at 95% confidence about fresh episodes, which played no part in training "
    "or in choosing the policy. No test rules out an event that it never saw."
)


def of_verdict(title: str, subtitle: str, verdict: Verdict) -> Page:
    constraints, goal = [parse(check.constraint) for check in verdict.checks], verdict.goal
    charts = [totals.of_constraint(c, verdict.totals[c.total.name]) for c in constraints]
    if goal != MEAN_RETURN:
        charts.insert(0, totals.of_objective(goal, verdict.totals[goal.total.name]))
    if not any(each.total.name == "return" for each in goals_of(constraints, goal)):
        charts.append(totals.of_return(verdict.totals["return"]))
    ranges = sentence(describe_ranges(verdict.randomise)) if verdict.randomise else ""
    sections = [Section(f"The {verdict.episodes:,} judged episodes", ranges, charts=charts)]
    statements = _statements(verdict)
    if verdict.baseline:
        statements.append(baseline.statement(verdict.baseline))
        sections.insert(0, baseline.section(verdict, verdict.baseline))
    return Page(title, subtitle, statements, _figures(verdict), sections, FOOTNOTE)


def _statements(verdict: Verdict) -> list[Statement]:
    if not verdict.checks:
        text = " ".join(map(sentence, verdict.notes))
        return [Statement("unconstrained", "No limit was set, so there is none to judge.", text)]
    worst = next(check for check in verdict.checks if check.status == verdict.status)
    return [
        _statement(check, verdict.episodes, verdict.notes if check is worst else ())
        for check in verdict.checks
    ]


def _statement(check: Check, count: int, notes: tuple[str, ...]) -> Statement:
    constraint = parse(check.constraint)
    found = (
        f"On {count:,} fresh episodes, {constraint.quantity} is "
        f"{figure(check.estimate, check.limit)}{confidence(check, constraint)}."
    )
    further = [describe_tail(check, constraint, count), *caveats(check), *notes]
    text = " ".join([found, *map(sentence, further)])
    return Statement(check.status, sentence(constraint.in_words()), text)


def _figures(verdict: Verdict) -> list[Figure]:
    returns = verdict.totals["return"]
    error = standard_error(returns)
    figures = [Figure("Mean return", figure(verdict.mean_return), f"± {figure(error, digits=2)}")]
    if verdict.goal != MEAN_RETURN:
        found = verdict.objective
        detail = "the objective" + interval(found)
        figures.insert(0, Figure(verdict.goal.quantity, figure(found.estimate), detail))
    for check in verdict.checks:
        risk, quantity = figure(check.estimate, check.limit), parse(check.constraint).quantity
        figures.append(Figure(quantity, risk, f"the limit is {number(check.limit)}"))
    if not verdict.checks and verdict.goal == MEAN_RETURN:
        figures.append(Figure("Worst 10%", figure(PLAIN_RISK.estimate(returns)), "mean return"))
    elif verdict.checks and parse((first := verdict.checks[0]).constraint).total.kind != "any":
        share = figure(100 * first.share_over, digits=3)
        worst = f"the worst had {figure(first.worst)}"
        figures.append(Figure("Past the limit", f"{share}%", f"of episodes; {worst}"))
    return figures
