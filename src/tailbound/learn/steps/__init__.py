"""The ways of moving a policy along its advantages. Each is a `PolicyStep`."""
