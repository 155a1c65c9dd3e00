"""The page on one run."""

from collections.abc import Mapping
from typing import Any

from tailbound.errors import InputError
from tailbound.judge.wording import caveats, confidence, describe_tail, standard_error
from tailbound.policy.memories import Nothing
from tailbound.policy.priced import Priced
from tailbound.reports import curves, episodes, response, stress_charts, totals
from tailbound.reports.page import Figure, Page, Section, Statement, Table, sentence
from tailbound.risk.check import Check
from tailbound.risk.constraint import PLAIN_RISK
from tailbound.risk.grammar import parse, parse_saved
from tailbound.runs.config import flattened
from tailbound.runs.saved import CONFIG, Run, load_config, load_metrics, load_run
from tailbound.runs.spec import SAVED
from tailbound.sweeps.cell import as_text
from tailbound.sweeps.results import Result
from tailbound.sweeps.summary import rows_of
from tailbound.text import figure, number

FOOTNOTE = (
    "“Met” is a statement at 95% confidence about fresh episodes, which played no part in training "
    "or in choosing the policy. No test rules out an event that it never saw."
)


def page(result: Result, env: Any, env_kwargs: Mapping[str, Any] | None) -> Page:
    constraints, subtitle = parse_saved(result.constraints), f"{result.method}, seed {result.seed}"
    charts = curves.of_run(load_metrics(result.path), constraints)
    training = [Section("Training", charts=charts, subject="training")] if charts else []
    settings = [_settings(load_config(result.path))] if (result.path / CONFIG).exists() else []
    if not result.finished:
        text = result.error or "Give its command again to continue it."
        state = Statement(result.status, "This run has no verdict.", text)
        return Page(result.env, subtitle, [state], [], [*training, *settings])
    run = load_run(result.path)
    verdict = run.verdict
    if run.config.get("eval_env"):
        subtitle += f"; judged on held-out {run.config['eval_env']}"
    distributions = [totals.of_constraint(c, verdict.totals[c.total.name]) for c in constraints]
    if not any(constraint.total.name == "return" for constraint in constraints):
        distributions.append(totals.of_return(verdict.totals["return"]))
    judged = Section(f"The {verdict.episodes:,} judged episodes", charts=distributions)
    stressed = stress_charts.sections(rows_of([result]), {})
    sections = [judged, *_behaviour(run, env, env_kwargs), *stressed, *training, *settings]
    return Page(result.env, subtitle, _statements(run), _figures(run), sections, FOOTNOTE)


def _statements(run: Run) -> list[Statement]:
    verdict = run.verdict
    if not verdict.checks:
        return [Statement("unconstrained", "No limit was set, so there is none to judge.")]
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


def _figures(run: Run) -> list[Figure]:
    verdict, returns = run.verdict, run.verdict.totals["return"]
    error = standard_error(returns)
    figures = [Figure("Mean return", figure(verdict.mean_return), f"± {figure(error, digits=2)}")]
    for check in verdict.checks:
        risk, quantity = figure(check.estimate, check.limit), parse(check.constraint).quantity
        figures.append(Figure(quantity, risk, f"the limit is {number(check.limit)}"))
    if not verdict.checks:
        figures.append(Figure("Worst 10%", figure(PLAIN_RISK.estimate(returns)), "mean return"))
    elif parse((first := verdict.checks[0]).constraint).total.kind != "any":
        share = figure(100 * first.share_over, digits=3)
        worst = f"the worst had {figure(first.worst)}"
        figures.append(Figure("Past the limit", f"{share}%", f"of episodes; {worst}"))
    spent = f"{run.seconds:.0f} s" if run.seconds < 120 else f"{run.seconds / 60:,.0f} min"
    return [*figures, Figure("Time to verdict", spent, f"{run.steps:,} steps")]


def _behaviour(run: Run, env: Any, env_kwargs: Mapping[str, Any] | None) -> list[Section]:
    drawn, visited = _episodes(run, env, env_kwargs)
    title = "How the policy uses its budget"
    if charts := response.charts(run.policy, visited):
        return [Section(title, charts=charts), *drawn]
    if isinstance(run.policy.memory, Nothing) and run.verdict.checks:
        text = "It remembers nothing, so it acts the same whatever it has spent."
        return [Section(title, text), *drawn]
    return drawn


def _episodes(
    run: Run, env: Any, env_kwargs: Mapping[str, Any] | None
) -> tuple[list[Section], Any]:
    """The sections, and the policy's inputs. A failed replay is an error only if asked for."""
    asked, config = env is not None or env_kwargs is not None, run.config
    if config["own_env"] and not asked:
        text = (
            "A report does not run your code unasked. To see a typical and the worst episode, name "
            f"the environment: tailbound report RUN --env {config.get('eval_env') or config['env']}"
            + " --env-python PYTHON"
            * bool(config.get("env_python"))
        )
        dialled = isinstance(run.policy.memory, Priced) and bool(run.verdict.checks)
        return [
            Section("Episodes", text + " (That also draws the price of safety.)" * dialled)
        ], None
    try:
        charts, visited, task, prices = episodes.replayed(run, env, env_kwargs)
    except (InputError, OSError) as error:
        if asked:
            raise
        return [Section("Episodes", f"They could not be played again here. {error}")], None
    sections = [Section("The price of safety", charts=prices)] if prices else []
    return [*sections, Section("Episodes", f"Played again on {task}.", charts=charts)], visited


def _settings(config: Mapping[str, Any]) -> Section:
    names = ("env", "algo", *SAVED, "horizon", "steps")
    shown = {name: config[name] for name in names if config.get(name)}
    shown |= flattened({name: config[name] for name in ("settings", "plan", "versions")})
    rows = [(name, as_text(value)) for name, value in shown.items() if value is not None]
    return Section("Settings", table=Table(("Setting", "Value"), rows), folded=True)
