"""Environments: the compiled protocol, the Gymnasium adapter, and the built-in tasks."""
