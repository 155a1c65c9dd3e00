"""One self-contained page on a run or on many, and its figures as files."""
