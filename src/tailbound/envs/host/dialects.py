"""The interfaces of Gymnasium, old Gym and Safety-Gymnasium, read as one. None is imported."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tailbound.errors import InputError

MASK = "action_mask"


def is_a(value: Any, *names: str) -> bool:
    """Whether it is of a class of that name in either library."""
    return any(
        kind.__name__ in names and kind.__module__.startswith("gym") for kind in type(value).__mro__
    )


def layers_of(env: Any) -> Iterator[Any]:
    """Each wrapper from the outside in, and then the core."""
    while env is not None:
        yield env
        env = getattr(env, "__dict__", {}).get("env")


def core_of(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def time_limit_of(env: Any) -> Any:
    return next((layer for layer in layers_of(env) if is_a(layer, "TimeLimit")), None)


def learning_wrapper_of(env: Any) -> str | None:
    """The name of a wrapper that keeps running statistics, as Gymnasium's normalisers do."""
    learners = (each for each in layers_of(env) if getattr(type(each), "update_running_mean", None))
    return next((type(each).__name__ for each in learners if each.update_running_mean), None)


def mask_method_of(env: Any) -> Callable[[], Any] | None:
    """The `action_masks` of sb3-contrib, which a wrapper does not pass on."""
    owners = (layer for layer in layers_of(env) if "action_masks" in dir(layer))
    return next(filter(callable, (owner.action_masks for owner in owners)), None)


def resetter(env: Any) -> Callable[[int | None], tuple[Any, Mapping[str, Any]]]:
    """A `reset` that takes a seed and gives an `info`, as Gym's did not before 0.26."""
    signatures = [
        inspect.signature(e.reset).parameters for e in layers_of(env) if hasattr(e, "reset")
    ]
    takes_seed = all(
        "seed" in each or any(p.kind is p.VAR_KEYWORD for p in each.values()) for each in signatures
    )
    old = not takes_seed or any("return_info" in each for each in signatures)
    bare = old and is_a(env.observation_space, "Tuple")  # such a pair is the observation itself

    def reset(seed: int | None) -> tuple[Any, Mapping[str, Any]]:
        if not takes_seed and seed is not None and callable(getattr(env, "seed", None)):
            env.seed(seed)
        result = env.reset(seed=seed) if takes_seed else env.reset()
        pair = not bare and isinstance(result, tuple) and len(result) == 2
        if pair and (result[1] is None or isinstance(result[1], Mapping)):
            return result[0], result[1] or {}
        return result, {}

    return reset


def five_values(result: Any) -> tuple[Any, Any, Any, Any, Mapping[str, Any]]:
    """A step as Gymnasium has it. Safety-Gymnasium's sixth value, the cost, goes into `info`."""
    if len(result) not in (4, 5, 6):
        raise InputError(
            f"`step` returned {len(result)} values. Return (observation, reward, terminated, "
            "truncated, info), old Gym's four values, or six with the cost third."
        )
    info = result[-1]
    if type(info) is not dict and not isinstance(info := {} if info is None else info, Mapping):
        raise InputError(f"`step` must return a dict as its `info`, not {info!r}.")
    if len(result) == 4:
        truncated = bool(result[2] and info.get("TimeLimit.truncated"))
        return result[0], result[1], result[2] and not truncated, truncated, info
    if len(result) == 6:
        info = {**info, "cost": result[2]}
    return result[0], result[1], result[-3], result[-2], info


def close(env: Any) -> None:
    """An environment that does not derive from Gymnasium's may have nothing to close."""
    if hasattr(env, "close"):
        env.close()


class Borrowed:
    """The user's own object, which is theirs to close."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def close(self) -> None:
        pass
