# /// script
# requires-python = ">=3.11"
# dependencies = ["stable-baselines3==2.9.2", "gymnasium[mujoco]"]
# ///
"""Stable-Baselines3's PPO on Hopper-v5, with its normaliser, as its authors advise for MuJoCo."""

import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize


class Marks(BaseCallback):
    def _on_rollout_start(self) -> None:
        if self.num_timesteps:
            print("steps", self.num_timesteps)

    def _on_step(self) -> bool:
        return True


# The fastest way that we found on two cores: subprocesses and a second thread both slow it.
torch.set_num_threads(1)
print("steps 0")
seed = int(sys.argv[1])
envs = VecNormalize(make_vec_env("Hopper-v5", n_envs=64, seed=seed))
agent = PPO("MlpPolicy", envs, n_steps=32, batch_size=256, n_epochs=8, seed=seed, device="cpu")
agent.learn(204_800, callback=Marks())
envs.training = False
print(f"return {evaluate_policy(agent, envs, n_eval_episodes=32)[0]:.4g}")
