"""`longnote find` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/find.py --queries /data/queries.csv --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    # What a job prints is its log, and the forms that a wildcard matches are words of the notes.
    main(["find", "--no-forms", *sys.argv[1:]])
