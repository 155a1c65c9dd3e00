"""The two robustness bounds of CPPO's slides, computed exactly on a discounted tabular problem.

They need γ < 1, rewards that follow from the state and the action alone, and ε in total
variation. The second also needs |r| ≤ 1, so we give it the largest |r| as a factor.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tailbound.errors import InputError, require

Chances = Float[np.ndarray, "states actions"]
"""A stationary policy."""


class Change(NamedTuple):
    actual: float
    """How far the expected discounted return moves."""
    bound: float


@dataclass(frozen=True, eq=False)
class Discounted:
    transitions: Float[np.ndarray, "states actions states"]
    rewards: Float[np.ndarray, "states actions"]
    start: Float[np.ndarray, " states"]
    discount: float

    def __post_init__(self) -> None:
        require("discount", self.discount, 0, 1 - 1e-9)
        shape = np.shape(self.transitions)
        if len(shape) != 3 or (np.shape(self.rewards), np.shape(self.start)) != (
            shape[:2],
            shape[2:],
        ):
            raise InputError("Give transitions[s, a, s'], rewards[s, a] and start[s].")
        _require_chances("transitions", self.transitions)
        _require_chances("start", self.start)

    def values(self, policy: Chances) -> Float[np.ndarray, " states"]:
        """V = (I − γ·P_π)⁻¹·r_π."""
        _require_chances("a policy", policy)
        moves = np.einsum("sa,sat->st", policy, self.transitions)
        rewards = np.einsum("sa,sa->s", policy, self.rewards)
        return np.linalg.solve(np.eye(len(moves)) - self.discount * moves, rewards)

    def value_range(self, policy: Chances) -> float:
        return float(np.ptp(self.values(policy)))

    def under_transitions(self, policy: Chances, transitions: np.ndarray) -> Change:
        """|ΔJ| ≤ 2γ/(1 − γ)·ε·V̂, with ε the largest total variation between the transitions."""
        moved = replace(self, transitions=transitions).values(policy) - self.values(policy)
        size = _largest_variation(self.transitions, transitions)
        bound = 2 * self.discount / (1 - self.discount) * size * self.value_range(policy)
        return Change(abs(float(self.start @ moved)), bound)

    def under_observations(self, policy: Chances, seen: Int[np.ndarray, " states"]) -> Change:
        """|ΔJ| ≤ (γ·V̂ + 2·max|r|)·ε/(1 − γ), when the policy takes each state s for seen[s]."""
        perturbed = np.asarray(policy)[seen]
        moved, size = (
            self.values(perturbed) - self.values(policy),
            _largest_variation(policy, perturbed),
        )
        reach = self.discount * self.value_range(policy) + 2 * float(np.abs(self.rewards).max())
        return Change(abs(float(self.start @ moved)), reach * size / (1 - self.discount))


def _largest_variation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(np.subtract(first, second)).sum(axis=-1).max()) / 2


def _require_chances(name: str, chances: np.ndarray) -> None:
    if np.min(chances) < 0 or not np.allclose(np.sum(chances, axis=-1), 1):
        raise InputError(f"The last axis of {name} must hold probabilities that add up to 1.")
