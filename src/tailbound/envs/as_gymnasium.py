"""Any compiled environment as a Gymnasium one, so that a task is written once."""

from functools import partial
from typing import Any

import gymnasium
import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from numpy.typing import NDArray

from tailbound.envs import tasks
from tailbound.envs.compiled import CompiledEnv, mask_of
from tailbound.hardware.precision import single_precision


class AsGymnasium(gymnasium.Env):
    """The time limit is left to the caller, as `gymnasium.make` expects."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, env: CompiledEnv, render_mode: str | None = None) -> None:
        self.compiled, self.render_mode = env, render_mode
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._states: list[Any] = []

        def start(seed: int) -> tuple[Any, ...]:
            key, first = jax.random.split(jax.random.key(seed))
            state = env.reset(first)
            return key, state, env.observe(state)

        def advance(key: PRNGKeyArray, state: Any, action: Any) -> tuple[Any, ...]:
            key, now = jax.random.split(key)
            state, *outcome = env.step(state, action, now)
            return key, state, (env.observe(state), *outcome)

        self._start, self._advance = jax.jit(start), jax.jit(advance)
        if hasattr(env, "action_masks"):
            mask = single_precision()(jax.jit(partial(mask_of, env)))
            self.action_masks = lambda: np.asarray(mask(self._states[-1]))

    @single_precision()
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self._key, state, observation = self._start(self.np_random.integers(2**32, dtype=np.uint32))
        self._states = [state]
        return np.array(observation, self.observation_space.dtype), {}

    @single_precision()
    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict]:
        nested = isinstance(self.action_space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple)
        action = action if nested else np.asarray(action)
        self._key, state, outcome = self._advance(self._key, self._states[-1], action)
        self._states = [*self._states, state] if self.render_mode else [state]
        observation, reward, terminated, info = jax.tree.map(lambda x: np.array(x)[()], outcome)
        observation = observation.astype(self.observation_space.dtype)
        return observation, float(reward), bool(terminated), False, dict(info)

    def render(self) -> Any:
        """The episode so far, as drawn by the environment's `draw(axes, states)`."""
        if self.render_mode is None:
            return None
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        canvas = FigureCanvasAgg(Figure(figsize=(4.8, 4.8), layout="constrained"))
        states = jax.tree.map(lambda *leaves: np.stack(leaves), *self._states)
        self.compiled.draw(canvas.figure.subplots(), states)  # pyright: ignore[reportAttributeAccessIssue]
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def make_task(name: str, render_mode: str | None = None) -> gymnasium.Env:
    """The entry point behind `tailbound/<name>-v0`."""
    env = tasks.load(name).make()
    if isinstance(env, gymnasium.Env):
        env.unwrapped.render_mode = render_mode
        return env
    return AsGymnasium(env, render_mode)
