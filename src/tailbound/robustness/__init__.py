"""A policy under disturbed physics or observations, and the range of its value function."""
