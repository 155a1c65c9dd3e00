"""The robots and the arena that the larger tasks are made of."""
