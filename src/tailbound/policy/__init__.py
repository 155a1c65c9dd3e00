"""The policy and its parts: network, action distributions, normaliser and memories."""
