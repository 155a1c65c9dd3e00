"""Verdicts, and the choice of the policy to ship."""
