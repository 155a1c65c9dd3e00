"""Measures, the constraint grammar and confidence bounds. Nothing here knows of RL."""
