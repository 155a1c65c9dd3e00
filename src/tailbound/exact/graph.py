"""Every situation that an episode can reach: a step, a state, and the totals so far.

A constraint is on the final totals, so a policy that knows its situation is as good as any.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tailbound.errors import InputError
from tailbound.exact.tables import Tables
from tailbound.risk.totals import RunningTotals, Total, record, signals_of

MOST_TRANSITIONS, MOST_ENDINGS, LONGEST_HORIZON = 5_000_000, 2_000, 2_000
GRAIN = 1e-9  # of the smallest step; totals closer than that are one, so 0.1 + 0.2 is 0.3
SMALLER = "Shorten the horizon, round the costs to fewer values, or use train."

Choices = list[Int[np.ndarray, " nodes"]]
"""A deterministic policy: for each step, the action in each of its nodes."""


class Layer(NamedTuple):
    """The situations, or *nodes*, of one step."""

    states: Int[np.ndarray, " nodes"]
    targets: Int[np.ndarray, "nodes actions outcomes"]
    """0 for an outcome that cannot happen; from 1 on, the endings; then the next step's nodes."""


@dataclass(frozen=True, eq=False)
class Graph:
    """A policy's *summary* is the mean sum of each signal, then the chance of each ending."""

    tables: Tables
    layers: list[Layer]
    endings: Float[np.ndarray, "endings totals"]
    """The distinct final values of the totals that are followed."""
    gains: Float[np.ndarray, "states actions signals"]
    """The mean of each signal in one step."""

    @property
    def transitions(self) -> int:
        return sum(layer.targets.size for layer in self.layers)

    @property
    def signals(self) -> int:
        return self.gains.shape[-1]

    def best(self, weights: np.ndarray, forbidden: Bool[np.ndarray, " endings"]) -> Choices | None:
        """Backward induction for the highest weights @ summary. None if `forbidden` endings
        cannot be avoided: they are worth −∞, so that no tolerance lets a rare one through.
        """
        gains = self.gains @ weights[: self.signals]
        final = np.append(0.0, np.where(forbidden, -np.inf, weights[self.signals :]))
        values, choices = np.zeros(0), []
        for states, targets in reversed(self.layers):
            later = np.concatenate([final, values])[targets]
            worth = gains[states] + np.einsum("nao,nao->na", self.tables.probability[states], later)
            worth[~self.tables.legal[states]] = -np.inf
            values = worth.max(axis=1)
            choices.append(worth.argmax(axis=1))
        return choices[::-1] if np.isfinite(values).all() else None

    def follow(self, choices: Choices) -> tuple[np.ndarray, list[np.ndarray]]:
        """A policy's summary, and its chance of visiting each node."""
        sums, endings = np.zeros(self.signals), np.zeros(len(self.endings))
        visits, first_node = [self.tables.start[self.layers[0].states]], 1 + len(endings)
        sizes = [*(len(layer.states) for layer in self.layers[1:]), 0]
        for (states, targets), actions, size in zip(self.layers, choices, sizes, strict=True):
            flow = visits[-1][:, None] * self.tables.probability[states, actions]
            taken = targets[np.arange(len(states)), actions]
            arrived = np.bincount(taken.ravel(), flow.ravel(), first_node + size)
            sums += visits[-1] @ self.gains[states, actions]
            endings += arrived[1:first_node]
            visits.append(arrived[first_node:])
        return np.concatenate([sums, endings]), visits[:-1]


def unfold(
    tables: Tables, signals: Sequence[str], followed: Sequence[Total], horizon: int
) -> Graph:
    """`signals` names the last axis of `tables.signals`. Stops as soon as the graph is too big."""
    if horizon > LONGEST_HORIZON:
        raise _too_large(f"a horizon of {LONGEST_HORIZON:,} steps")
    read = tables.signals[..., [signals.index(name) for name in signals_of(followed)]]
    kinds, kind = _distinct(read.reshape(tables.ends.size, read.shape[-1]))
    kind, count, width = kind.reshape(tables.ends.shape), len(tables.start), len(followed)
    sizes = np.abs(tables.signals[..., [signals.index(total.signal) for total in followed]])
    grains = GRAIN * np.min(sizes, axis=(0, 1, 2), where=sizes > 0, initial=1.0)
    states = np.flatnonzero(tables.start)
    running, so_far = np.zeros((1, 2 * width)), np.zeros(len(states), int)
    drafts, finals, transitions = [], [], 0
    while len(states):
        transitions += len(states) * tables.ends[0].size
        if transitions > MOST_TRANSITIONS:
            raise _too_large(f"{MOST_TRANSITIONS:,} transitions between (step, state, totals)")
        possible = tables.probability[states] > 0
        pairs = (so_far[:, None, None] * len(kinds) + kind[states])[possible]
        pairs, pair = np.unique(pairs, return_inverse=True)
        running = _entered(followed, running[pairs // len(kinds)], kinds[pairs % len(kinds)])
        running, new = _distinct(running, np.tile(grains, 2))
        new, ends = new[pair], tables.ends[states][possible] | (len(drafts) + 1 == horizon)
        codes = new[~ends] * count + tables.successor[states][possible][~ends]
        codes, node = np.unique(codes, return_inverse=True)
        drafts.append((states, possible, ends, node))
        finals.append(running[new[ends], :width])
        for total, seen in zip(followed, running[new[ends], width:].T, strict=True):
            if total.needs_a_reading and not seen.all():
                raise total.without_a_reading()
        so_far, states = np.divmod(codes, count)

    endings, ending = _distinct(np.concatenate(finals), grains)
    if len(endings) > MOST_ENDINGS:
        raise _too_large(f"{MOST_ENDINGS:,} distinct final totals")
    layers, parts = [], np.split(ending, np.cumsum([len(rows) for rows in finals]))
    for (states, possible, ends, node), ending in zip(drafts, parts, strict=False):
        targets, reached = np.zeros(possible.shape, int), np.empty(len(ends), int)
        reached[ends], reached[~ends] = 1 + ending, 1 + len(endings) + node
        targets[possible] = reached
        layers.append(Layer(states, targets))
    gains = np.einsum("sao,saok->sak", tables.probability, np.nan_to_num(tables.signals))
    return Graph(tables, layers, endings, gains)


def _entered(followed: Sequence[Total], running: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Ledgers after one more step. Each is a row: the totals, then `seen`."""
    _, totals, seen = record(np, followed, RunningTotals(0, *np.hsplit(running, 2)), signals)
    return np.hstack([totals, seen])


def _distinct(rows: np.ndarray, grains: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each row's place among them. Far quicker than `unique(axis=0)`."""
    code = np.zeros(len(rows), int)
    for column in (rows if grains is None else np.round(rows / grains)).T:
        values, place = np.unique(column, return_inverse=True)
        code = np.unique(code * len(values) + place, return_inverse=True)[1]
    return rows[np.unique(code, return_index=True)[1]], code


def _too_large(limit: str) -> InputError:
    return InputError(f"This problem is past the solver's limit of {limit}. {SMALLER}")
