"""A typical and the worst episode of a verdict, played again and drawn."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tailbound.envs.info import EnvInfo
from tailbound.judge.evaluate import open_judge
from tailbound.judge.tasks import task_in_words
from tailbound.policy.priced import Priced, covered
from tailbound.reports import frontier, steps
from tailbound.reports.look import BLUE, RED, mark_limit, new_figure, short
from tailbound.reports.page import Chart
from tailbound.risk.constraint import Constraint
from tailbound.risk.grammar import parse_saved
from tailbound.rollout.actor import ROWS
from tailbound.rollout.trajectory import Trajectory
from tailbound.runs.replaying import index_of, judged_task, table_of, trajectories
from tailbound.runs.saved import Run

REPLAYS, COMPILED_STEPS, HOST_STEPS = 48, 200_000, 2_000
"""These limit the further episodes, which show the situations that the policy meets."""


class Replayed(NamedTuple):
    charts: list[Chart]
    inputs: np.ndarray
    """The policy's inputs in all the episodes."""
    task: str
    frontier: list[Chart]
    """The price of safety, if the policy serves many limits."""


def replayed(run: Run, env: Any, env_kwargs: Mapping[str, Any] | None) -> Replayed:
    constraints, env_info = (
        parse_saved(run.config["constraints"]),
        judged_task(run, env, env_kwargs),
    )
    typical, worst = index_of(run, "typical"), index_of(run, "worst")
    affordable = (COMPILED_STEPS if env_info.cheap_steps else HOST_STEPS) // env_info.horizon
    indices = list(dict.fromkeys([typical, worst, *range(min(REPLAYS, affordable))]))
    replays, prices = trajectories(run, env_info, indices), []
    if isinstance(memory := run.policy.memory, Priced) and constraints:
        cover = covered(memory.constraints[0].limit, run.config["cover"])
        with open_judge(env_info, ROWS, 1, lambda _: None) as backend:
            prices.append(frontier.chart(backend, run.policy, constraints[0], cover))
    charts, tables = [], {}
    for title, index in (("A typical episode", typical), ("The worst episode", worst)):
        episode = replays[indices.index(index)]
        table = tables[title] = table_of(run, env_info, index, episode)
        title += ", played again" * (not table.faithful)
        charts.append(Chart(title, table.summary, _drawn(env_info, episode, constraints)))
    _share_scales(*(chart.figure for chart in charts))
    inputs = np.concatenate([episode.inputs for episode in replays])
    task = task_in_words(env_info, run.policy.origin.held_out or run.policy.origin.task)
    return Replayed([*charts, *steps.charts(tables)], inputs, task, prices)


def _drawn(env_info: EnvInfo, episode: Trajectory, constraints: Sequence[Constraint]) -> Figure:
    if episode.frames:
        return _film(episode)
    if env_info.draw is None:
        return _totals_so_far(env_info, episode, constraints)
    drawing = new_figure(3.6)
    env_info.draw(drawing.subplots(), episode.states)
    return drawing


def _film(episode: Trajectory) -> Figure:
    drawing = new_figure(3.4)
    for place, (step, picture) in enumerate(episode.frames, 1):
        axes = drawing.add_subplot(2, 3, place)
        axes.imshow(picture, interpolation="none")
        axes.set_title(f"step {step:,}", size=9)
        axes.set_axis_off()
    return drawing


def _totals_so_far(
    env_info: EnvInfo, episode: Trajectory, constraints: Sequence[Constraint]
) -> Figure:
    drawing = new_figure(1.2 + 1.1 * len(env_info.totals))
    panels = drawing.subplots(len(env_info.totals), sharex=True, squeeze=False)[:, 0]
    for axes, total, values in zip(panels, env_info.totals, episode.so_far.T, strict=True):
        first = int(total.kind not in ("sum", "any"))  # a level has no value before the first step
        colour = BLUE if total.signal == "return" else RED
        axes.step(range(first, len(values)), values[first:], color=colour, where="post")
        axes.set_title(short(f"{total.name} so far"), size=10, loc="left")
        axes.grid(axis="y")
        for c in (c for c in constraints if c.total == total and total.kind != "any"):
            mark_limit(axes, c.level)
    panels[-1].set_xlabel("step")
    panels[-1].xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return drawing


def _share_scales(first: Figure, second: Figure) -> None:
    """Or the worst episode would look no worse."""
    for pair in zip(first.axes, second.axes, strict=False):
        if not any(axes.get_aspect() != "auto" for axes in pair):
            ends = [end for axes in pair for end in axes.get_ylim()]
            for axes in pair:
                axes.set_ylim(min(ends), max(ends))
