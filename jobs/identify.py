"""`longnote identify` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/identify.py \
    /data/NOTEEVENTS.csv.gz --config jobs/identify_table2.yaml --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["identify", *sys.argv[1:]])
