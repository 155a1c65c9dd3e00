"""An optimal policy, as a table of action probabilities for every situation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr

from tailbound.errors import InputError
from tailbound.exact.graph import Graph
from tailbound.exact.programme import Mixture, Programme
from tailbound.policy.episode import Episode, Interface
from tailbound.policy.origin import Origin

MEMORY_SIZE = 3


@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy:
    graph: Graph
    probabilities: list[Float[np.ndarray, "nodes actions"]]
    """There is a table for each step."""
    columns: list[int]
    """Where the signals of `interface` are in the tables."""
    interface: Interface
    origin: Origin

    def episode(self, seed: int | None = None) -> Episode:
        return Episode(self.step, self.interface, seed)

    def step(self, memory: Any, observation: Any, signals: Any, noise: Any) -> tuple[Any, Any]:
        """As `Policy.step`. The memory is the steps taken, and the latest node and action."""
        steps, node, action = map(int, memory)
        node = self._locate(steps, node, action, int(observation.argmax()), signals)
        edges = self.probabilities[steps][node].cumsum()
        draw = edges[-1] * min(float(ndtr(float(noise[0]))), 1 - 1e-15)
        action = int(np.searchsorted(edges, draw, side="right"))
        return np.array([action]), np.array([steps + 1, node, action])

    def _locate(self, steps: int, node: int, action: int, state: int, signals: Any) -> int:
        graph = self.graph
        if steps == 0 and graph.tables.start[state] > 0:
            return int(np.searchsorted(graph.layers[0].states, state))
        if steps > 0:
            states, targets = graph.layers[steps - 1]
            outcome = graph.tables.outcome(states[node], action, state, signals, self.columns)
            if outcome is not None and targets[node, action, outcome] > len(graph.endings):
                return int(targets[node, action, outcome]) - len(graph.endings) - 1
        raise InputError(
            f"After {steps} steps this episode has left the tables that were solved. Play the "
            "policy on the same environment and horizon, with a new episode() at every reset."
        )


def action_probabilities(programme: Programme, mixture: Mixture) -> list[np.ndarray]:
    """The Markov policy with the mixture's occupancy: π(a | node) ∝ Σ share·visits(node, a)."""
    graph = programme.graph
    occupancy = [np.zeros(layer.targets.shape[:2]) for layer in graph.layers]
    for share, column in zip(mixture.shares, mixture.columns, strict=True):
        choices = programme.choices(column)
        for table, actions, visits in zip(
            occupancy, choices, graph.follow(choices)[1], strict=True
        ):
            # The trace keeps a node that is never visited from dividing 0 by 0.
            table[np.arange(len(table)), actions] += share * visits + 1e-300
    return [table / table.sum(axis=1, keepdims=True) for table in occupancy]
