"""`longnote outcome` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/outcome.py \
    /data/notes.csv.gz --labels /data/labels.csv --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["outcome", *sys.argv[1:]])
