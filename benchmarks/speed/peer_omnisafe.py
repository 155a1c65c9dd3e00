# /// script
# requires-python = "==3.10.*"
# dependencies = ["omnisafe==0.5.0", "safety-gymnasium==1.0.0"]
# ///
"""OmniSafe's PPOLag on the real SafetyPointGoal1-v0: its defaults, but for shorter epochs."""

import itertools
import sys

import omnisafe
from omnisafe.common.logger import Logger

EPOCH, EPOCHS = 2000, 3
epochs, dump = itertools.count(1), Logger.dump_tabular


def mark(logger: Logger) -> None:
    dump(logger)
    print("\nsteps", EPOCH * next(epochs))


Logger.dump_tabular = mark
print("steps 0")
settings = {
    "seed": int(sys.argv[1]),
    "train_cfgs": {"total_steps": EPOCH * EPOCHS, "torch_threads": 1},  # a second gains nothing
    "algo_cfgs": {"steps_per_epoch": EPOCH},
    "logger_cfgs": {"use_tensorboard": False},
}
omnisafe.Agent("PPOLag", "SafetyPointGoal1-v0", custom_cfgs=settings).learn()
