"""Gymnasium's Hopper-v5, with no learning."""

import sys

import gymnasium
from bare import step_alone

step_alone(gymnasium.make("Hopper-v5"), int(sys.argv[1]), steps=10_000, marks=10)
