"""`longnote index` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/index.py /data/notes.csv --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["index", *sys.argv[1:]])
