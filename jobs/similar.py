"""`longnote similar` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/similar.py /data/notes.csv --all --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["similar", *sys.argv[1:]])
