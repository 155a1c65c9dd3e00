"""The page on one run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tailbound.errors import InputError
from tailbound.policy.memories import Nothing
from tailbound.policy.priced import Priced
from tailbound.reports import curves, episodes, response, stress_charts
from tailbound.reports.page import Figure, Page, Section, Statement, Table
from tailbound.reports.verdict_page import of_verdict
from tailbound.risk.grammar import parse_saved
from tailbound.runs.config import flattened
from tailbound.runs.evaluation import beside_a_run
from tailbound.runs.saved import CONFIG, Run, load_config, load_metrics, load_run
from tailbound.runs.spec import SAVED
from tailbound.sweeps.cell import as_text
from tailbound.sweeps.results import Result
from tailbound.sweeps.summary import rows_of


def page(
    result: Result, env: Any, env_kwargs: Mapping[str, Any] | None, baseline: Any = None
) -> Page:
    """A `baseline` is judged now, and takes the place of any that the run had."""
    constraints, subtitle = parse_saved(result.constraints), f"{result.method}, seed {result.seed}"
    charts = curves.of_run(load_metrics(result.path), constraints, result.goal)
    training = [Section("Training", charts=charts, subject="training")] if charts else []
    settings = [_settings(load_config(result.path))] if (result.path / CONFIG).exists() else []
    if not result.finished:
        text = result.error or "Give its command again to continue it."
        state = Statement(result.status, "This run has no verdict.", text)
        return Page(result.env, subtitle, [state], [], [*training, *settings])
    run = load_run(result.path)
    if baseline is not None:
        run = replace(run, verdict=beside_a_run(run, baseline, env, env_kwargs))
    if run.config.get("eval_env"):
        subtitle += f"; judged on held-out {run.config['eval_env']}"
    stressed = stress_charts.sections(rows_of([result]), {})
    further = [*_behaviour(run, env, env_kwargs), *stressed, *training, *settings]
    spent = f"{run.seconds:.0f} s" if run.seconds < 120 else f"{run.seconds / 60:,.0f} min"
    shown = of_verdict(result.env, subtitle, run.verdict)
    return shown._replace(
        figures=[*shown.figures, Figure("Time to verdict", spent, f"{run.steps:,} steps")],
        sections=[*shown.sections, *further],
    )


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
