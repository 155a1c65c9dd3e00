"""One instance of a user's environment, and all that we ever do to it, in whichever Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NamedTuple

from tailbound.envs.host import dialects, mujoco_warnings
from tailbound.envs.host.attributes import Attributes, attributes_of, reseed_generators
from tailbound.envs.host.dialects import MASK, core_of
from tailbound.envs.host.generators import OwnGenerators
from tailbound.envs.host.ranges import MASS, Range, as_arguments, drawn
from tailbound.guard import Guard


class Recipe(NamedTuple):
    """What `HostConfig` has of these names."""

    make: Callable[..., Any]
    folder: str | None = None
    draws_globally: bool = False
    mass: float = 1.0
    ranges: tuple[Range, ...] = ()


class Facts(NamedTuple):
    observation_space: Any
    action_space: Any
    render_mode: str | None = None
    learning_wrapper: str | None = None


class Simulator:
    def __init__(self, recipe: Recipe) -> None:
        self._guard, self._seeds_globals = Guard(recipe.folder), recipe.draws_globally
        self._generators = OwnGenerators() if recipe.draws_globally else None
        mujoco_warnings.watch()
        self._recipe = recipe
        self._make({})

    def facts(self) -> Facts:
        env, mode = self.env, getattr(self.env, "render_mode", None)
        return Facts(
            env.observation_space, env.action_space, mode, dialects.learning_wrapper_of(env)
        )

    def reset(self, seed: int | None) -> tuple[Any, Mapping[str, Any]]:
        if seed is not None and self._generators and self._seeds_globals:
            self._generators.seed(seed)
        if seed is not None and self._recipe.ranges:
            self._enter(drawn(self._recipe.ranges, seed))
        observation, info = self._call(self._reset, seed)
        return observation, self._with_mask(info) if self._mask else info

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Mapping[str, Any]]:
        result = dialects.five_values(self._call(self.env.step, action))
        if self._mask and not (result[2] or result[3]):
            return (*result[:4], self._with_mask(result[4]))
        return result

    def render(self) -> Any:
        return self._call(self.env.render)

    def close(self) -> None:
        self._call(dialects.close, self.env)

    def attributes(self) -> Attributes:
        return attributes_of(self.env)

    def reseed(self, seed: int) -> None:
        reseed_generators(self.env, seed)

    def watch_globals(self) -> None:
        self._generators = OwnGenerators()

    def drew_globally(self) -> bool:
        """Whether it has used `np.random` or `random` since `watch_globals`."""
        return bool(self._generators and self._generators.were_used())

    def keeps_mass(self) -> bool:
        """Whether it has bodies that keep a new mass through a reset. This spoils the instance."""
        model: Any = getattr(core_of(self.env), "model", None)
        if not type(model).__module__.startswith("mujoco."):
            return False
        model.body_mass[:] *= 2
        doubled = model.body_mass.copy()
        self.reset(0)
        return bool((core_of(self.env).model.body_mass == doubled).all())

    def get(self, *names: str) -> list[Any]:
        """Attributes of the core, or None for any that it lacks."""
        return [getattr(core_of(self.env), name, None) for name in names]

    def set(self, name: str, value: Any) -> None:
        setattr(core_of(self.env), name, value)

    def _make(self, arguments: dict[str, Any]) -> None:
        with self._guard:
            self.env = env = self._recipe.make(**arguments)
        self._reset, self._mask = dialects.resetter(env), dialects.mask_method_of(env)
        self._bodies: Any = None
        if self._recipe.mass != 1:
            self._weigh(self._recipe.mass)

    def _enter(self, levels: dict[str, Any]) -> None:
        """An argument takes a new instance, as only the constructor knows what follows from it."""
        if arguments := as_arguments(levels):
            self.close()
            with self._generators or nullcontext():
                self._make(arguments)
        if MASS in levels:
            self._weigh(levels[MASS])

    def _weigh(self, factor: float) -> None:
        """As if every body were that much denser. CPPO's code leaves the inertias as they were."""
        mujoco: Any = import_module("mujoco")
        model = core_of(self.env).model
        self._bodies = self._bodies or (model.body_mass.copy(), model.body_inertia.copy())
        model.body_mass[:], model.body_inertia[:] = (factor * usual for usual in self._bodies)
        mujoco.mj_setConst(model, mujoco.MjData(model))  # what the compiler derives from them

    def _with_mask(self, info: Mapping[str, Any]) -> Mapping[str, Any]:
        return info if MASK in info or not self._mask else {**info, MASK: self._call(self._mask)}

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._guard:
            if self._generators is None:
                return function(*arguments)
            with self._generators:
                return function(*arguments)
