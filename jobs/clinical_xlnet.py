"""The Clinical XLNet paper as one Ray job, from MIMIC-III's tables to the report. Submit it again to resume.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/clinical_xlnet.py \
    /data/mimic-iii --config jobs/clinical_xlnet.yaml --out /data/run
"""

import sys

from longnote.cli import main

if __name__ == "__main__":
    main(["reproduce", "clinical-xlnet", *sys.argv[1:]])
