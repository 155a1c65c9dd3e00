"""Many runs from one file: its cells, where they run, and the table of their results."""
