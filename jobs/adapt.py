"""`longnote adapt` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/adapt.py \
    /data/notes.csv.gz --static --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["adapt", *sys.argv[1:]])
