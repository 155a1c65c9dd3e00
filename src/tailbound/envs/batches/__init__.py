"""Gymnasium's vector environments and EnvPool, whose slots can only step all together."""
