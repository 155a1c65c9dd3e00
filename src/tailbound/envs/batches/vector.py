"""A `gymnasium.vector.VectorEnv` in any autoreset mode, read as one event for each slot."""

import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from tailbound.envs.host.dialects import MASK, core_of, layers_of, learning_wrapper_of
from tailbound.envs.host.simulator import Facts
from tailbound.errors import InputError
from tailbound.guard import Guard

Start = tuple[Any, Mapping[str, Any]]
Outcome = tuple[Any, Any, bool, bool, Mapping[str, Any]]


class Vector:
    """After `restart` or `step`, `starts` has the slots that stand at the start of an episode."""

    def __init__(self, env: Any, ours: bool, folder: str | None) -> None:
        self.env, self.size, self._guard = env, int(env.num_envs), Guard(folder)
        core, spaces = core_of(env), (env.single_observation_space, env.single_action_space)
        self.facts = Facts(*spaces, None, learning_wrapper_of(env) or _learning_part(core))
        # Before Gymnasium 1.4, vector envs of one class shared their metadata.
        mode = getattr(core, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode) if mode else None
        if getattr(core, "is_async", False):
            raise InputError("This pool is asynchronous. Make it without a batch_size.")
        self.starts: dict[int, Start] = {}
        self.latest: list[Start] = []
        """Each slot's observation and info, in whatever episode it is."""
        self._ended, self._masks = np.zeros(self.size, bool), _mask_method(env)
        if ours:
            weakref.finalize(self, env.close)

    @property
    def horizon(self) -> int | None:
        specs = [getattr(self.env, "spec", None), *_of_each(core_of(self.env), "spec")]
        limits = [getattr(getattr(s, "config", s), "max_episode_steps", None) for s in specs]
        return max((limit for limit in limits if limit and limit < 2**31 - 1), default=None)

    def restart(self, seed: int | None) -> None:
        """Gymnasium gives slot i the seed plus i, so that sum must stay within range."""
        with self._calling():
            result = self.env.reset(seed=seed if seed is None else seed % (2**31 - self.size))
        self._ended[:] = False
        self._note(*result, begun=range(self.size))

    def step(self, actions: Sequence[Any]) -> list[Outcome]:
        """Of a slot that resets itself in this step, the outcome means nothing."""
        space = self.facts.action_space
        batched = concatenate(space, actions, create_empty_array(space, self.size))
        with self._calling():
            observations, rewards, terminated, truncated, info = self.env.step(batched)
        before, self._ended = self._ended, np.logical_or(terminated, truncated)
        begun: Any = {AutoresetMode.NEXT_STEP: before, AutoresetMode.SAME_STEP: self._ended}
        self._note(observations, info, np.flatnonzero(begun.get(self._mode, [])).tolist())
        flags = (np.asarray(each).tolist() for each in (rewards, terminated, truncated))
        outcomes: list[Any] = [
            (info.get("final_obs", observation), *outcome, _final(info))
            for (observation, info), *outcome in zip(self.latest, *flags, strict=True)
        ]
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            self._reset_ended()
        return outcomes

    def _reset_ended(self) -> None:
        earlier, ended = self.latest, np.flatnonzero(self._ended).tolist()
        with self._calling():
            result = self.env.reset(options={"reset_mask": self._ended.copy()})
        self._note(*result, begun=ended)
        self.latest = [self.starts.get(slot, old) for slot, old in enumerate(earlier)]

    def _note(self, observations: Any, info: Any, begun: Sequence[int]) -> None:
        infos = list(info) if isinstance(info, list | tuple) else _of_slots(info or {}, self.size)
        if self._masks:
            with self._calling():
                masks = self._masks()
            infos = [{MASK: mask, **info} for mask, info in zip(masks, infos, strict=True)]
        each = _unbatched(self.facts.observation_space, observations)
        self.latest = list(zip(each, infos, strict=True))
        self.starts = {slot: self.latest[slot] for slot in begun}

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Gymnasium gives each key the type of the first slot's value, so that after a cost of 0
        one of 0.7 would become 0 too. Meanwhile it is given floats."""
        core = core_of(self.env)
        merge = type(core)._add_info if hasattr(core, "_add_info") else None
        if merge:
            core._add_info = lambda batch, info, slot: merge(core, batch, _as_floats(info), slot)
        try:
            with self._guard, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "EnvPool seeds are fixed")
                yield
        finally:
            if merge:
                del core._add_info


def _final(info: Mapping[str, Any]) -> Mapping[str, Any]:
    """Where the next episode has begun already, the last step's own `info` is inside."""
    return info.get("final_info", info)


def _as_floats(info: Mapping[str, Any]) -> dict[str, Any]:
    def widened(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
            return value.astype(float)
        return (
            float(value) if isinstance(value, int | np.integer | np.bool | np.floating) else value
        )

    return {key: v if key == "final_obs" else widened(v) for key, v in info.items()}


def _of_slots(info: Mapping[str, Any], size: int) -> list[dict[str, Any]]:
    """A key `_k` says which slots have reported k. A single value holds for all of them."""
    infos: list[dict[str, Any]] = [{} for _ in range(size)]
    for key, values in info.items():
        if str(key).startswith("_") and key[1:] in info:
            continue
        if isinstance(values, Mapping):
            values = _of_slots(values, size)
        elif hasattr(values, "shape"):
            values = np.asanyarray(values).copy()
            values = values.tolist() if values.ndim <= 1 else list(values)
        if not (isinstance(values, list | tuple) and len(values) == size):
            values = [values] * size
        reported = info.get(f"_{key}")
        for slot in range(size) if reported is None else np.flatnonzero(reported).tolist():
            if values[slot] is not None:
                infos[slot][key] = values[slot]
    return infos


def _unbatched(space: spaces.Space, values: Any) -> Sequence[Any]:
    """Copies, since the batch may write over its own."""
    if isinstance(space, spaces.Dict):
        columns = [_unbatched(part, values[key]) for key, part in space.items()]
        return [dict(zip(space, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(_unbatched, space, values, strict=True), strict=True))
    return values if isinstance(values, tuple) else list(np.array(values))


def _of_each(core: Any, name: str) -> Sequence[Any]:
    """An attribute of each environment inside a SyncVectorEnv or an AsyncVectorEnv."""
    return core.call(name) if _each_has(core, name) else ()


def _each_has(core: Any, name: str) -> bool:
    return hasattr(core, "env_fns") and all(core.call("has_wrapper_attr", name))


def _learning_part(core: Any) -> str | None:
    return "A wrapper of each copy" if any(_of_each(core, "update_running_mean")) else None


def _mask_method(env: Any) -> Any:
    core = core_of(env)
    if _each_has(core, "action_masks"):
        return lambda: core.call("action_masks")
    return next((e.action_masks for e in layers_of(env) if hasattr(e, "action_masks")), None)
