"""An environment by itself, under random actions, with its resets."""

from typing import Any

import numpy as np


def step_alone(env: Any, seed: int, steps: int, marks: int) -> None:
    space, rng = env.action_space, np.random.default_rng(seed)
    actions = rng.uniform(space.low, space.high, (marks, steps, *space.shape)).astype(space.dtype)
    print("steps 0")
    env.reset(seed=seed)
    for done, batch in enumerate(actions, 1):
        for action in batch:
            *_, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        print("steps", done * steps)
