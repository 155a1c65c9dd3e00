"""One episode played again, with all that happened in it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from tailbound.envs.entries import numbers_in
from tailbound.envs.host.env import HostEnv
from tailbound.envs.host.vec_env import SyncVecEnv
from tailbound.envs.info import EnvInfo
from tailbound.envs.worlds import DRAWN
from tailbound.policy.policy import Policy
from tailbound.risk.totals import record, zero_totals
from tailbound.rollout.actor import Actor

FRAMES = 6


class Trajectory(NamedTuple):
    inputs: Float[np.ndarray, "decisions inputs"]
    """The policy's inputs, not yet normalised."""
    so_far: Float[np.ndarray, "steps+1 totals"]
    actions: Float[np.ndarray, "decisions action"]
    """Flat, in the space's own values."""
    signals: dict[str, Float[np.ndarray, " steps"]]
    """Every one that was reported, with the reward as `return`. NaN where it was not."""
    states: Any = None
    """If the environment can draw them: its first state, and then one for each step."""
    frames: Sequence[tuple[int, np.ndarray]] = ()
    """A few evenly spaced steps with their pictures, if the environment was made to render."""


def trajectory_on_host(
    env_info: EnvInfo, vec_env: SyncVecEnv, policy: Policy, seed: int
) -> Trajectory:
    actor, inputs, actions, followed = Actor(policy, env_info.signals, 1), [], [], []
    actor.begin(0, seed, vec_env.reset([0], [seed])[0])
    video, reported = _Video(env := vec_env.env(0)), list[dict[str, float]]()
    step = None
    while not (step and step.ended):
        video.capture(last=False)
        action, held = actor.act([0])[0], np.full((1, policy.repeat, len(env.signals)), np.nan)
        inputs.append(actor.inputs(0))
        actions.append(policy.actions.flat(action))
        for row in held[0]:
            row[:] = (step := env.step(deepcopy(action))).signals
            followed.append(step.signals)
            reported.append(numbers_in({DRAWN: env.levels, **step.info}))
            if step.ended:
                break
        assert step is not None
        actor.observe([0], env.require_finite(env.flatten(step.observation))[None], held)
    video.capture(last=True)
    followed = np.array(followed)
    names = dict.fromkeys(name for row in reported for name in row)
    signals = dict(zip(env_info.signals, followed.T, strict=True))
    signals |= {name: np.array([row.get(name, np.nan) for row in reported]) for name in names}
    known = np.array(inputs), running_totals(env_info, followed), np.array(actions), signals
    return Trajectory(*known, frames=video.frames())


class _Video:
    """The length is not known beforehand, so the gap between pictures doubles as it goes."""

    def __init__(self, env: HostEnv) -> None:
        self._env, self._gap, self._pictures = env, 1, dict[int, np.ndarray]()

    def capture(self, last: bool) -> None:
        env = self._env
        if env.facts.render_mode != "rgb_array":
            return
        if len(self._pictures) > 8 * FRAMES:
            self._gap *= 2
            self._pictures = {k: v for k, v in self._pictures.items() if k % self._gap == 0}
        if last or env.steps % self._gap == 0:
            self._pictures[env.steps] = np.array(env.render())

    def frames(self) -> list[tuple[int, np.ndarray]]:
        pictures = list(self._pictures.items())
        places = np.linspace(0, len(pictures) - 1, min(FRAMES, len(pictures)))
        return [pictures[round(place)] for place in places]


def running_totals(env_info: EnvInfo, signals: np.ndarray) -> np.ndarray:
    running = [zero_totals(np, env_info.totals)]
    for step in signals.astype(float):
        running.append(record(np, env_info.totals, running[-1], step))
    return np.array([so_far.totals for so_far in running])
