"""Add a day's notes to an audited corpus, and check only those. It takes the arguments of `longnote audit`.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/nightly.py \
    /data/today.csv --out /data/run --decisions /data/decisions.csv

Without --fitted, it uses the matcher of the last audit in --out.
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["audit", "--append", "--no-refit", *sys.argv[1:]])
