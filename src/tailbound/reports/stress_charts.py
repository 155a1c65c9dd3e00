"""Return and risk against the level of each disturbance, for one policy or several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from tailbound.reports.look import FAINT, HOLLOW, SERIES, add_legend, mark_limit, new_axes
from tailbound.reports.page import Chart, Section, Table
from tailbound.risk.constraint import PLAIN_RISK, Constraint
from tailbound.robustness.disturbances import meaning_of
from tailbound.robustness.stress import Level, Stress, load_all
from tailbound.sweeps.cell import as_text
from tailbound.sweeps.summary import Row, grouped
from tailbound.text import figure

Curves = Mapping[str, Sequence[Stress]]
"""Each policy's name, with a result for each of its seeds."""


class Test(NamedTuple):
    """What must be the same for curves to share a figure."""

    perturb: str
    env: str
    env_kwargs: str
    horizon: int | None
    constraints: tuple[Constraint, ...]

    @classmethod
    def of(cls, stress: Stress) -> "Test":
        kwargs = as_text(stress.env_kwargs) if stress.env_kwargs else ""
        return cls(stress.perturb, stress.env, kwargs, stress.horizon, stress.constraints)


def sections(rows: Sequence[Row], colours: Mapping[str, str]) -> Iterator[Section]:
    """The rows are of one task. Seeds share a curve only if they have the same levels."""
    tests: dict[Test, dict[str, list[Stress]]] = {}
    several = len({row.constraints for row in rows}) > 1
    for row in rows:
        name = ", ".join([row.method, *map(str, row.constraints if several else ())])
        alike: dict[tuple[Test, tuple[float, ...]], dict[int, Stress]] = {}
        for result in row.finished:
            for test, records in grouped(load_all(result.path), Test.of).items():
                stress = merged(records)
                levels = tuple(at.level for at in stress.levels)
                alike.setdefault((test, levels), {})[result.seed] = stress
        for (test, _), seeds in alike.items():
            some = f", seed {' '.join(map(str, seeds))}" * (len(seeds) < len(row.results))
            tests.setdefault(test, {})[name + some] = list(seeds.values())
    for alike_tests in grouped(tests, lambda test: test[1:]).values():
        yield _section({test: tests[test] for test in alike_tests}, colours)


def merged(records: Sequence[Stress]) -> Stress:
    """Every level that was ever tried, each from its latest test among those with most episodes."""
    ordered = sorted(records, key=lambda stress: stress.episodes)
    chosen = {at.level: (at, stress.episodes) for stress in ordered for at in stress.levels}
    levels, episodes = zip(*(chosen[level] for level in sorted(chosen)), strict=True)
    return replace(ordered[-1], levels=levels, episodes=min(episodes))


def _section(tests: Mapping[Test, Curves], colours: Mapping[str, str]) -> Section:
    """The tests differ only in their disturbance."""
    policies = grouped(
        (pair for curves in tests.values() for pair in curves.items()), lambda p: p[0]
    )
    if not set(policies) <= set(colours):
        colours = dict(zip(policies, SERIES, strict=False))
    charts = [chart for test, curves in tests.items() for chart in _charts(test, curves, colours)]
    text = (
        "The Value Function Range is how far the value of the best visited state lies above that "
        "of the worst, with no disturbance. CPPO's bounds on the loss of return grow with it."
    )
    if len(colours) < len(policies):
        text += f" The figures have the first {len(colours)} policies."
    header = ("Policy", "Value Function Range", "Discount", "Fewest episodes", "Seeds")
    rows = [_summary(name, [seeds for _, seeds in pairs]) for name, pairs in policies.items()]
    first = next(iter(tests))
    task = f"{first.env} {first.env_kwargs}".strip()
    table = Table(header, rows, (1, 2, 3, 4))
    return Section(f"{task}: under disturbance", text, table=table, charts=charts, subject=task)


def _charts(test: Test, curves: Curves, colours: Mapping[str, str]) -> Iterator[Chart]:
    if drawn := {name: seeds for name, seeds in curves.items() if name in colours}:
        yield _chart(test, drawn, colours, None, lambda at: at.mean_return)
        for index, constraint in enumerate(test.constraints or [PLAIN_RISK]):
            yield _chart(test, drawn, colours, constraint, lambda at, i=index: at.risks[i])


def _summary(name: str, tests: Sequence[Sequence[Stress]]) -> list[str]:
    def span(values: Sequence[float | None], digits: int = 3) -> str:
        known = [value for value in values if value is not None]
        ends = (min(known), max(known)) if known else ()
        return " to ".join(dict.fromkeys(figure(end, digits=digits) for end in ends))

    seeds = [stress for test in tests for stress in test]
    ranges, discounts = [s.value_range for s in seeds], [s.discount for s in seeds]
    episodes = f"{min(s.episodes for s in seeds):,}"
    return [name, span(ranges), span(discounts, 6), episodes, str(len(tests[0]))]


def _chart(
    test: Test,
    curves: Curves,
    colours: Mapping[str, str],
    constraint: Constraint | None,
    value: Callable[[Level], float],
) -> Chart:
    axes = new_axes(meaning_of(test.perturb), constraint.quantity if constraint else "mean return")
    handles, any_unmet = [], False
    for name, seeds in curves.items():
        by_level = grouped((at for seed in seeds for at in seed.levels), lambda at: at.level)
        levels, colour = np.array(sorted(by_level)), colours[name]
        values = [list(map(value, by_level[level])) for level in levels]
        means = np.array(list(map(np.mean, values)))
        band = list(map(min, values)), list(map(max, values))
        axes.fill_between(levels, *band, color=colour, alpha=0.16, linewidth=0)
        handles += axes.plot(levels, means, "o-", color=colour, label=name, markersize=5)
        unmet = [any(at.checks and at.status != "met" for at in by_level[x]) for x in levels]
        axes.plot(levels[unmet], means[unmet], color=colour, zorder=3, **HOLLOW)
        any_unmet |= any(unmet)
    if constraint in test.constraints:
        handles.append(mark_limit(axes, constraint.limit))  # pyright: ignore[reportOptionalMemberAccess]
    if any_unmet:
        handles.append(Line2D([], [], color=FAINT, label="not met", **HOLLOW))
    add_legend(axes, handles)
    caption = "Each point is a verdict on fresh episodes."
    if any(len(seeds) > 1 for seeds in curves.values()):
        caption = "The mean over seeds, in a band from the lowest seed to the highest."
    return Chart(f"{'Risk' if constraint else 'Return'} under {test.perturb}", caption, axes.figure)
