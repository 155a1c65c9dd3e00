"""From any way of giving a policy, ours or a user's own, to something that can play."""

import inspect
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tailbound.envs.host.dialects import MASK
from tailbound.errors import InputError
from tailbound.policy.policy import Policy
from tailbound.runs.exported import Exported
from tailbound.runs.files import digest_of
from tailbound.runs.saved import Run, our_policy
from tailbound.user_file import defined_in, split_name


class Predictor(NamedTuple):
    """A model of Stable-Baselines3, or of its recurrent or maskable kinds. It acts greedily."""

    model: Any

    def episode(self, seed: int | None = None) -> SimpleNamespace:
        takes, state = inspect.signature(self.model.predict).parameters, None

        def act(observation: Any, info: Any = None, reward: Any = None) -> Any:
            nonlocal state
            known = {"deterministic": True, "state": state}
            known["episode_start"] = np.array([reward is None])
            known["action_masks"] = np.array(info[MASK], bool) if MASK in (info or ()) else None
            given = {name: value for name, value in known.items() if name in takes}
            answer = self.model.predict(observation, **given)
            if not (isinstance(answer, tuple) and len(answer) == 2):
                raise InputError(
                    "predict must give (action, state), as that of Stable-Baselines3 does. For "
                    "any other model, give a function from an observation to an action."
                )
            action, state = answer
            return action[()] if isinstance(action, np.ndarray) else action

        return SimpleNamespace(act=act)


def is_ours(given: Any) -> bool:
    """Whether it names a policy that tailbound trained, and not an exported file or any code."""
    if isinstance(given, str | PathLike):
        return not (split_name(str(given)) or Path(given).suffix in (".onnx", ".py"))
    return isinstance(given, Policy | Run)


def agent_for(given: Any) -> Any:
    """A `Policy`, a function of the observation, or something with `episode(seed)`."""
    if is_ours(given):
        return our_policy(given, "be judged")
    if isinstance(given, str | PathLike):
        return _from_file(str(given))
    if isinstance(given, type) and (hasattr(given, "episode") or hasattr(given, "predict")):
        return agent_for(given())
    if hasattr(given, "episode"):
        return given
    if hasattr(given, "predict"):
        return Predictor(given)
    if isinstance(given, type) or not callable(given):
        raise InputError(
            f"{given!r} is not a policy. Give a run, an .onnx file, a function of the observation, "
            "an object with episode(seed) or predict, or path/to/file.py:name for one of those."
        )
    return given


def name_of_agent(given: Any) -> str:
    if isinstance(given, str | PathLike):
        return str(Path(given))
    if isinstance(given, Run | Policy):
        path = getattr(given, "path", None)
        return str(path or f"policy {digest_of(our_policy(given, ''))[:8]}")
    given = getattr(given, "func", given)
    return getattr(given, "__name__", type(given).__name__)


def _from_file(text: str) -> Any:
    if parts := split_name(text):
        return agent_for(defined_in(*parts))
    if text.endswith(".py"):
        raise InputError(f"Say which function or object in the file to use, as in {text}:rule.")
    if not Path(text).is_file():
        raise InputError(f"There is no file {text}. Make one with `tailbound export`.")
    return Exported(Path(text))
