# /// script
# requires-python = ">=3.11"
# dependencies = ["sbx-rl", "gymnasium[mujoco]"]
# ///
"""One of SBX's methods on its own defaults. Arguments: SEED ENV METHOD TARGET SECONDS.

It prints when the mean of its last five training episodes reached the target, if they did in time.
"""

import sys
import time

import numpy as np
import sbx
from stable_baselines3.common.callbacks import BaseCallback

seed, env, method, target, allowed = sys.argv[1:]
began = time.monotonic()


class Watch(BaseCallback):
    best = -np.inf

    def _on_step(self) -> bool:
        if self.locals["dones"].any() and len(self.model.ep_info_buffer) >= 5:
            returns = [episode["r"] for episode in self.model.ep_info_buffer]
            self.best = max(self.best, np.mean(returns[-5:]))
        return self.best < float(target) and time.monotonic() - began < float(allowed)


getattr(sbx, method)("MlpPolicy", env, seed=int(seed)).learn(10**7, callback=(watch := Watch()))
print(f"{watch.best:,.0f} after {time.monotonic() - began:.0f} s, {watch.num_timesteps:,} steps")
