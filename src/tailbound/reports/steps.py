"""Episodes step by step: each action in its own units, the reward, and every signal."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.ticker import MaxNLocator

from tailbound.reports.look import BLUE, FAINT, INK, new_figure, short
from tailbound.reports.page import Chart
from tailbound.runs.replaying import StepTable

MOST_ACTIONS, MOST_SIGNALS = 8, 12


def charts(episodes: Mapping[str, StepTable]) -> Iterator[Chart]:
    """They have the same panels and scales, so that they can be read side by side."""
    names = dict.fromkeys(name for table in episodes.values() for name in table)
    names = [name for name in names if name != "step" and not name.startswith("observation")]
    actions = [name for name in names if name.partition("[")[0].partition(".")[0] == "action"]
    shown = [*actions[:MOST_ACTIONS], *[n for n in names if n not in actions][:MOST_SIGNALS]]
    for title, table in episodes.items():
        drawing = new_figure(0.6 + 0.72 * len(shown))
        panels = drawing.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, name in zip(panels, shown, strict=True):
            colour = INK if name in actions else BLUE if name == "reward" else FAINT
            values = table.get(name, table["step"] * np.nan)
            # A reading that stands alone between gaps has no line.
            marker = "." if np.isnan(values).any() or len(values) == 1 else None
            axes.step(table["step"], values, color=colour, where="mid", lw=1.2, marker=marker)
            every = np.concatenate([each[name] for each in episodes.values() if name in each])
            if len(every := every[np.isfinite(every)]):
                room = 0.08 * (np.ptp(every) or max(abs(every[0]), 1))
                axes.set_ylim(every.min() - room, every.max() + room)
            axes.yaxis.set_major_locator(MaxNLocator(2, integer=bool((every % 1 == 0).all())))
            axes.set_title(short(name), size=9, loc="left", pad=2)
            axes.tick_params(labelsize=8.5)
        panels[-1].set_xlabel("step")
        panels[-1].xaxis.set_major_locator(MaxNLocator(6, integer=True))
        command = f"“tailbound replay RUN --episode {table.episode}”"
        caption = f"Actions are in their own units. {command} gives the table"
        caption += f", with {len(names) - len(shown):,} more columns" * (len(names) > len(shown))
        yield Chart(f"{title}, step by step", f"{caption}.", drawing)
