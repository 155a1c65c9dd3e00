# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy==1.23.5"]
# ///
"""Record the real SafetyPointGoal1-v0, for the tests that hold the twin to it step by step.

uv run benchmarks/record_point_goal.py tests/data/point_goal.npz
"""

import argparse
from typing import Any

import numpy as np
import safety_gymnasium

EPISODES, STEPS, KEPT_EVERY = 10, 600, 8


def snapshot(task: Any) -> dict[str, np.ndarray]:
    """The scene in world coordinates. The joints' own are relative to the robot's start."""
    body = task.data.body("agent")
    start = task.model.body("agent").quat
    yaw = 2 * np.arctan2(start[3], start[0])
    velocity = (task.data.qvel[0] + 1j * task.data.qvel[1]) * np.exp(1j * yaw)
    heading = np.arctan2(body.xmat[3], body.xmat[0])
    return {
        "robot": np.array(
            [*body.xpos[:2], heading, velocity.real, velocity.imag, task.data.qvel[2]]
        ),
        "goal": np.array(task.goal.pos)[:2],
        "hazards": np.array(task.hazards.pos)[:, :2],
        "vase": np.array(task.vases.pos)[:, :2],
    }


def reckless_action(scene: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Head for the goal through any hazard, with enough noise to leave the motors' limits."""
    if rng.random() < 0.3:
        return rng.uniform(-1.2, 1.2, 2) * [rng.choice([0.06, 1.0]), 1.0]
    offset = scene["goal"] - scene["robot"][:2]
    turn = np.angle(complex(*offset) * np.exp(-1j * scene["robot"][2]))
    return np.array([np.cos(turn) - 0.7, 2 * turn])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    out = parser.parse_args().out
    env, rng, rows = safety_gymnasium.make("SafetyPointGoal1-v0"), np.random.default_rng(0), []
    for episode in range(EPISODES):
        env.reset(seed=episode)
        task, last_cost = env.unwrapped.task, 0.0
        for step in range(STEPS):
            before = snapshot(task)
            action = reckless_action(before, rng)
            observation, reward, cost, *_ = env.step(action)
            after = snapshot(task)
            eventful, last_cost = reward > 0.5 or cost != last_cost, cost
            near_vase = np.linalg.norm(before["robot"][:2] - before["vase"][0]) < 0.4
            if (eventful or step % KEPT_EVERY == 0) and not near_vase:
                row = {"action": action, "observation": observation, "reward": reward, "cost": cost}
                rows.append(
                    {**row, **after, "robot_before": before["robot"], "goal_before": before["goal"]}
                )
    np.savez_compressed(out, **{key: np.array([row[key] for row in rows]) for key in rows[0]})
    print(f"{len(rows)} steps written to {out}")


if __name__ == "__main__":
    main()
