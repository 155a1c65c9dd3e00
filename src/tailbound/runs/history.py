"""How many steps a run's policy remembers: as asked, or as a look at the environment suggests."""

import re
from contextlib import closing
from itertools import islice
from typing import Any

from tailbound.envs.host.trial import trial_steps
from tailbound.envs.info import EnvInfo
from tailbound.envs.tasks import Task
from tailbound.errors import InputError, require
from tailbound.learn import defaults
from tailbound.learn.hidden_state import past_helps
from tailbound.sizes import LARGEST

AUTO = "auto"
FEWEST_STEPS, MOST_STEPS, SHARE_OF_STEPS = 300, 1500, 0.05
MOST_READINGS = 64
"""With more, some change would seem to be explained by chance, and memory is dear."""


def as_history(value: Any) -> int | str:
    text = value.strip().lower() if isinstance(value, str) else None
    if value is None or text == AUTO:
        return AUTO
    if text is not None and not re.fullmatch(r"\d+", text):
        raise InputError(f'history must be "auto" or a whole number of steps, not {value!r}.')
    require("history", value if text is None else int(text), 0, LARGEST["horizon"], whole=True)
    return int(value)


def found_history(env_info: EnvInfo, steps: int | None, repeat: int) -> int:
    """The look takes a small share of the run's `steps`, or none if that would be too few."""
    affordable = SHARE_OF_STEPS * steps / (env_info.factory.slots or 1) if steps else MOST_STEPS
    observations, reach = env_info.observations, defaults.history(env_info, repeat)
    wide = observations.size - observations.mask > MOST_READINGS
    if affordable < FEWEST_STEPS or wide or isinstance(env_info.preset, Task):  # ours hide nothing
        return 0
    with closing(env_info.configured(limited=()).host_env()) as env:
        trial = trial_steps(env, env_info.actions, 0)
        seen = list(islice(trial, min(int(affordable), MOST_STEPS)))
    return reach * past_helps(seen, env_info.actions, observations.mask, reach)
