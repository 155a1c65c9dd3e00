"""Gymnasium environments: stepping them, in any process, and trusting their copies."""
