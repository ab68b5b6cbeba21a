"""`longnote audit` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/audit.py /data/notes.csv --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["audit", *sys.argv[1:]])
