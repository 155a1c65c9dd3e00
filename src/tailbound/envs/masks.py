"""Reading which discrete actions are legal."""

from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from itertools import accumulate
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailbound.envs.actions import Actions
from tailbound.envs.host.dialects import MASK
from tailbound.errors import InputError


def discrete_actions(space: Any) -> Actions | None:
    """The actions, if a mask could apply to them."""
    with suppress(InputError):
        return actions if (actions := Actions.of(space)).counts else None


def mask_in(observation: Any, info: Any) -> Any:
    """As it was given, or None. RLlib's convention puts it in the observation."""
    holders = (each for each in (info, observation) if isinstance(each, Mapping))
    return next((each[MASK] for each in holders if each.get(MASK) is not None), None)


def read_mask(actions: Actions, observation: Any, info: Any) -> NDArray[np.float32]:
    """1 for each legal value of each discrete entry, end to end."""
    given, counts = mask_in(observation, info), actions.counts
    if given is None:
        raise no_mask()
    try:
        flags = _flags(given, actions)
    except KeyError, TypeError, ValueError:
        flags = np.zeros(0, np.float32)
    if len(flags) != sum(counts) or (flags * flags != flags).any() or flags.max() > 1:
        raise InputError(
            f"An action mask must have {sum(counts)} flags, one for each value of each discrete "
            f"entry, with 1 for a legal one. This is {given!r}."
        )
    if not np.maximum.reduceat(flags, [0, *accumulate(counts[:-1])]).all():
        raise InputError(
            f"The action mask {given!r} allows nothing. End the episode there, or add an action "
            "that waits."
        )
    return flags


def no_mask() -> InputError:
    return InputError(
        f"The legal actions are unknown, as there is no info[{MASK!r}]. It is needed at every "
        "step, and at the first from the `info` of `reset`."
    )


def _flags(given: Any, actions: Actions) -> NDArray[np.float32]:
    if isinstance(given, Mapping):  # its own order need not be that of the space
        paths = [part.path for part in actions.parts if part.categorical]
        given = [reduce(getitem, path, given) for path in paths]
    if isinstance(given, tuple | list) and not all(map(np.isscalar, given)):
        return np.concatenate([_flags(part, actions) for part in given if part is not None])
    return np.array(given, np.float32).ravel()
