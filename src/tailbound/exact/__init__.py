"""The exact solver: tables, the graph of their episodes, and a linear programme over it."""
