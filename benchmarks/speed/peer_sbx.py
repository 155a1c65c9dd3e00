# /// script
# requires-python = ">=3.11"
# dependencies = ["sbx-rl", "gymnasium[mujoco]"]
# ///
"""SBX's SAC on HalfCheetah-v5, with the networks, the batch and the updates of our tail-sac."""

import sys

from sbx import SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env


class Marks(BaseCallback):
    def _on_rollout_start(self) -> None:
        if self.num_timesteps > 4096:
            print("steps", self.num_timesteps)

    def _on_step(self) -> bool:
        return True


print("steps 0")
seed = int(sys.argv[1])
agent = SAC(
    "MlpPolicy",
    make_vec_env("HalfCheetah-v5", n_envs=4, seed=seed),
    policy_kwargs={"net_arch": {"pi": [64, 64], "qf": [128, 128]}, "n_critics": 1},
    batch_size=256,
    train_freq=16,
    gradient_steps=32,
    policy_delay=2,
    learning_starts=1024,
    seed=seed,
)
agent.learn(50_000, callback=Marks())
