"""`python -m tailbound.cli`."""

from tailbound.cli.main import main

main()
