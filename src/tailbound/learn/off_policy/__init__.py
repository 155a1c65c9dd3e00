"""The parts of methods that learn from a replay: `wcsac` and `gsbf`."""
