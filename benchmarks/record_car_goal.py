# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy==1.23.5"]
# ///
"""Record the real SafetyCarGoal1-v0, for the fit of the twin's car and for its tests.

uv run benchmarks/record_car_goal.py tests/data/car_goal.npz
"""

import argparse
from typing import Any

import numpy as np
import safety_gymnasium

EPISODES, STEPS, SCENE_EVERY = 10, 600, 40
SATURATION = 0.02


def pose(task: Any) -> list[float]:
    body = task.data.body("agent")
    return [*body.xpos[:2], np.arctan2(body.xmat[3], body.xmat[0])]


def held_actions(rng: np.random.Generator) -> np.ndarray:
    """Mostly at the motors' limits, as a policy's are, and each held for up to half a second."""
    actions = []
    while len(actions) < STEPS:
        torque = rng.choice([-1.0, 1.0], 2) if rng.random() < 0.7 else rng.uniform(-1.3, 1.3, 2)
        actions += [SATURATION * torque] * rng.choice([1, 2, 3, 6, 12])
    return np.array(actions[:STEPS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    out = parser.parse_args().out
    env, rng = safety_gymnasium.make("SafetyCarGoal1-v0"), np.random.default_rng(0)
    motion, scenes = [], []
    for episode in range(EPISODES):
        env.reset(seed=episode)
        task = env.unwrapped.task
        for step, action in enumerate(held_actions(rng)):
            observation = env.step(action)[0]
            sideways, backwards, spin = observation[[3, 4, 8]]
            motion.append([*action, *pose(task), -backwards, sideways, spin])
            if step % SCENE_EVERY == 0:
                places = [[task.goal.pos], task.hazards.pos, task.vases.pos]
                scenes.append((np.concatenate(places)[:, :2], observation))
    places, observations = zip(*scenes, strict=True)
    np.savez_compressed(
        out,
        motion=np.float32(motion).reshape(EPISODES, STEPS, -1),
        places=np.float32(places),
        observations=np.float32(observations),
    )


if __name__ == "__main__":
    main()
