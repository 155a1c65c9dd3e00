"""A run: its plan, its training loop and its folder."""
