"""Run the command line as `python -m longnote`."""

from longnote.cli import main

main()
