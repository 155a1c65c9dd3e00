"""Starting a new policy from a trained one, which may remember other things."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from tailbound.policy.encoder import plain_inputs
from tailbound.policy.memories import Budget, Memory, Nothing, QuantileLevel
from tailbound.policy.normaliser import Normaliser
from tailbound.policy.policy import Policy
from tailbound.policy.priced import Priced, inputs_for


def inherited(policy: Policy, parent: Policy) -> Policy:
    """`policy`, with the network and normaliser of `parent`, which has its senses and widths.

    An input that the parent lacked gets weights of zero, and one that only the parent had is
    held at its mean.
    """
    known = {meaning: row for row, meaning in enumerate(_inputs(parent))}
    inputs = _inputs(policy)
    rows = np.array([known.get(meaning, 0) for meaning in inputs])
    shared = np.array([meaning in known for meaning in inputs])
    first, *rest = (*parent.network.hidden, parent.network.output)
    # The features of images come first, and their pixels have no rows of their own.
    ours, theirs = (
        plain_inputs(p.network.encoders, len(p.normaliser.mean)) for p in (policy, parent)
    )
    features = len(first) - len(theirs)
    plain = first[features + np.searchsorted(theirs, rows[ours])] * shared[ours, None]
    *hidden, output = (jnp.concatenate([first[:features], plain]), *rest)
    normaliser = Normaliser(
        parent.normaliser.count,
        parent.normaliser.mean[rows] * shared,
        jnp.where(shared, parent.normaliser.deviation[rows], np.array([*inputs.values()])),
        policy.normaliser.kept,
    )
    curves = tuple(each[rows] * shared for each in parent.network.curves)
    network = replace(parent.network, hidden=tuple(hidden), output=output, curves=curves)
    return replace(policy, network=network, normaliser=normaliser)


def _inputs(policy: Policy) -> dict[Hashable, float]:
    """What each input of the network means, and its rough size."""
    sensed = policy.observations.size + policy.fading.size
    inputs: dict[Hashable, float] = dict.fromkeys(range(sensed), 1.0)
    repeats = Counter[Hashable]()  # two constraints may be on one total
    for meaning, size in _recalled(policy.memory):
        repeats[meaning] += 1
        inputs[meaning, repeats[meaning]] = size
    return inputs


def _recalled(memory: Memory) -> list[tuple[Hashable, float]]:
    match memory:
        case Nothing():
            return []
        case QuantileLevel():
            return [(("level", memory.constraint.total), 1.0)]
        case Priced():
            parts = [
                (("priced", c.total, c.sign, i), 1.0)
                for c in memory.constraints
                for i in range(inputs_for(c))
            ]
            return [("priced time", 1.0), *parts]
        case Budget():
            shares = [(("share", c.total), 1.0) for c in memory.constraints]
            totals = [(("total", c.total), abs(c.threshold) or 1.0) for c in memory.constraints]
            return [("time", 1.0), *shares, *totals]
