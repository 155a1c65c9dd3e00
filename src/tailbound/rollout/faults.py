"""Where a compiled environment first gave NaN or infinity.

It must be the first: a bad observation spoils the action, and through it every signal.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tailbound.envs.info import EnvInfo
from tailbound.errors import InputError

NO_FAULT = np.array([-1, -1], np.int32)


def first_fault(
    steps: Float[Array, "decisions slots"],
    finite: Bool[Array, "decisions slots"],
    signals: Float[Array, "decisions slots repeat signals"],
) -> Int[Array, "2"]:
    """The step of the episode, and the field: 0 for the observation, then each signal.

    `steps` and `finite` are of the observation before each decision.
    """
    _, slots, _, width = signals.shape

    def locate() -> Array:
        events = jnp.concatenate(
            [~finite[..., None], jnp.isinf(signals).reshape(*finite.shape, -1)], -1
        )
        row, event = jnp.divmod(jnp.argmax(events), events.shape[-1])
        held, signal = jnp.divmod(event - 1, width)  # for the observation, held is -1
        step = steps[row // slots, row % slots] + held + 1
        return jnp.array([step, jnp.where(event == 0, 0, signal + 1)], jnp.int32)

    return jax.lax.cond(finite.all() & ~jnp.isinf(signals).any(), lambda: NO_FAULT, locate)


def require_no_fault(env_info: EnvInfo, faults: Any) -> None:
    """`faults` may have leading axes, in the order of time."""
    fields = ["the observation", "the reward", *map(repr, env_info.signals[1:])]
    rows = np.reshape(faults, (-1, 2))
    for step, field in rows[rows[:, 1] >= 0]:
        raise InputError(
            f"At step {step} of an episode, {env_info.name} gave NaN or infinity in "
            f"{fields[field]}. It must give finite numbers."
        )
