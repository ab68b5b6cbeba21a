"""`longnote predict` as a Ray job. It takes the command's own arguments.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/predict.py \
    /data/new.csv.gz --fitted /data/run/outcome/models/label-tfidf-seed0 --out /data/scored
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
