"""Stepping a policy in either kind of environment: segments to learn from, episodes to judge."""
