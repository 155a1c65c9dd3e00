"""The tasks of libraries that register nothing with Gymnasium, named as `library:Task`."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tailbound.errors import InputError, did_you_mean

SLOTS = 16


def constructor_of(name: str) -> Callable[..., Any] | None:
    library, _, task = name.partition(":")
    if library not in LIBRARIES:
        return None
    if find_spec(library) is None:
        raise InputError(f"This needs {library}. Install it: {LIBRARIES[library][0]}")
    known, make = LIBRARIES[library][1](import_module(library))
    if task not in known:
        raise InputError(f"{library} has no task {task!r}.{did_you_mean(task, known)}")
    return partial(make, task)


def _envpool(module: Any) -> Any:
    return module.list_all_envs(), partial(module.make_gymnasium, num_envs=SLOTS)


def _gymnax(module: Any) -> Any:
    def make(task: str, **arguments: Any) -> Any:
        """An argument goes to the parameters, if they have one of its name."""
        fields = vars(module.make(task)[1])
        env, params = module.make(task, **{k: v for k, v in arguments.items() if k not in fields})
        return env, params.replace(**{k: v for k, v in arguments.items() if k in fields})

    return module.registered_envs, make


def _brax(module: Any) -> Any:
    envs: Any = import_module("brax.envs")
    return list(envs._envs), envs.get_environment


def _playground(module: Any) -> Any:
    def make(task: str, **changes: Any) -> Any:
        return module.registry.load(task, config_overrides={"impl": "jax"} | changes)

    return module.registry.ALL_ENVS, make


LIBRARIES = {
    "envpool": ("pip install envpool", _envpool),
    # It asks for an older Gymnasium than ours, which only its own wrappers use.
    "gymnax": ("pip install flax seaborn; pip install --no-deps gymnax", _gymnax),
    "brax": ("pip install brax", _brax),
    "mujoco_playground": ("pip install playground", _playground),
}
