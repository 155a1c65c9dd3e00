# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy==1.23.5"]
# ///
"""Record Safety-Gymnasium's v1 velocity tasks, for the tests that hold ours to them step by step.

uv run benchmarks/record_velocity.py tests/data/velocity.npz
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import safety_gymnasium

PUSHES = {"Ant": 6.0, "HalfCheetah": 7.0, "Hopper": 1.5, "Swimmer": 0.6, "Walker2d": 5.0}
"""In metres a second. Random actions alone would seldom pass the speed limit."""
EPISODES, STEPS, KEPT_EVERY = 12, 40, 6


def steps_of(robot: str) -> Iterator[dict[str, Any]]:
    env, rng = safety_gymnasium.make(f"Safety{robot}Velocity-v1"), np.random.default_rng(0)
    body = env.unwrapped
    for episode in range(EPISODES):
        env.reset(seed=episode)
        axes = 2 if robot == "Ant" else 1
        body.data.qvel[:axes] += PUSHES[robot] * rng.uniform(-0.5, 1, axes)
        for step in range(STEPS):
            # Single precision halves the file, so each step starts from a state that it can hold.
            qpos, qvel = body.data.qpos.astype(np.float32), body.data.qvel.astype(np.float32)
            body.set_state(qpos, qvel)
            action = rng.uniform(-1, 1, env.action_space.shape).astype(np.float32)
            observation, reward, cost, terminated, *_ = env.step(action)
            if terminated or (step + episode) % KEPT_EVERY == 0:
                before = {"qpos": qpos, "qvel": qvel, "action": action}
                after = {"observation": observation, "reward": reward, "cost": cost}
                yield {**before, **after, "terminated": terminated}
            if terminated:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    out, columns = parser.parse_args().out, {}
    for robot in PUSHES:
        rows = list(steps_of(robot))
        for key in rows[0]:
            columns[f"{robot.lower()}/{key}"] = np.array([row[key] for row in rows], np.float32)
        print(f"{len(rows)} steps of {robot}")
    np.savez_compressed(out, **columns)


if __name__ == "__main__":
    main()
