"""A round of training: the iterations of rollout and update between two returns to the loop."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from tailbound.policy.policy import Policy
from tailbound.rollout.seeds import Seeds
from tailbound.rollout.segment import EpisodeStats, Segment


class RoundSpec(NamedTuple):
    update: Callable[[Any, Segment, Any, Array, PRNGKeyArray], tuple[Any, dict[str, Array]]]
    """It is pure: (state, segment, aims, iteration, key) → (state, metrics)."""
    policy_of: Callable[[Any], Policy]
    segment_length: int
    iterations: int
    seeds: Seeds
    lanes: Mesh | None
    total: int = 0
    """The iterations of all rounds."""
    overlaps: bool = False
    """Whether the next segment may be collected during an update, by the policy before it."""


class Round(NamedTuple):
    state: Any
    env_state: Any
    stats: EpisodeStats
    """Like `metrics`, it has a leading axis of iterations."""
    metrics: dict[str, Any]
    finite: Any


Trainer = Callable[[Any, Any, Any, int], Round]
"""It takes the method's state, the environments', the aims, and the round's index."""


def keys_at(key: PRNGKeyArray, iteration: Array | int) -> PRNGKeyArray:
    """The method's key and the environments'. The start is iteration −1, and no key is saved."""
    return jax.random.split(jax.random.fold_in(key, iteration + 1))


def is_finite(xp: ModuleType, tree: Any) -> Any:
    return xp.array([xp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def strongly_typed(tree: Any) -> Any:
    """A weakly typed leaf would make JAX compile again for the second round, or after a restore."""
    return jax.tree.map(
        lambda leaf: leaf.astype(leaf.dtype) if jax.typeof(leaf).weak_type else leaf, tree
    )
