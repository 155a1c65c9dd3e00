# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy==1.23.5"]
# ///
"""The real SafetyPointGoal1-v0, with no learning."""

import sys

import safety_gymnasium
from bare import step_alone

step_alone(safety_gymnasium.make("SafetyPointGoal1-v0"), int(sys.argv[1]), steps=1000, marks=7)
