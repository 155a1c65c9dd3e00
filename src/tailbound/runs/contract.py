"""Holding a method to its side of the interface, since it may be a user's."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from tailbound.errors import InputError
from tailbound.hardware.keys import is_key
from tailbound.policy.description import can_be_saved
from tailbound.policy.policy import Policy
from tailbound.runs.job import Job


def require_first_state(job: Job, state: Any) -> None:
    name = job.method.name
    for path, leaf in jax.tree.leaves_with_path(state):
        where = f"In {name}, state{jax.tree_util.keystr(path)}"
        if is_key(leaf):
            raise InputError(f"{where} is a random key. Use the one that update is given.")
        if not np.isfinite(leaf).all():
            raise InputError(f"{where} is not finite, which stands for a fault. Use a number.")
    if not can_be_saved(job.method.policy(state).memory):
        raise InputError(
            f"The policy of {name} could not be loaded again. Its memory must be one of ours, "
            "not a subclass, and hold only constraints that could be typed."
        )


def require_new_names(job: Job, metrics: Iterable[str], measured: Iterable[str]) -> None:
    for name in sorted(set(metrics) & set(measured)):
        raise InputError(
            f"{job.method.name} has a metric {name}, and that name is taken. Rename it."
        )


def notes_of(job: Job, state: Any, shipped: Policy) -> tuple[str, ...]:
    """A fault here must not cost the run, which could not continue once the file was mended."""
    try:
        notes = job.method.notes(job.problem, state, shipped, job.seeds.key())
        return (notes,) if isinstance(notes, str) else tuple(map(str, notes))
    except Exception as error:
        return (f"the notes of {job.method.name} failed with {error!r}",)
