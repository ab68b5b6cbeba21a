"""`longnote pretrain` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/pretrain.py \
    /data/notes.csv.gz --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])
