"""Disturb runs at seeded random moments, and check that each ends with an undisturbed run's result.

    python -m tests.faults.harness [--repeats 1] [--seed 0] [--workload embed]... [--fault actor]...

Every fault meets every workload, `--repeats` times. A run takes several faults in turn, and is started again
whenever one ends it. `disk` needs root, and `object store` needs minio.
"""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from longnote.engine.runtime import quiet_environment

FAULTS = ["actor", "node", "driver", "disk", "object store", "truncated part", "second run"]
WORKLOADS = ["embed", "sweep", "training", "outcome"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--fault", action="append", choices=FAULTS)
    parser.add_argument("--folder", type=Path, help="where to keep the runs and their logs")
    options = parser.parse_args()
    if "LONGNOTE_FAULTS_ARE_QUIET" not in os.environ:  # Ray reads its settings when it is imported
        with quiet_environment() as quiet:
            own = {
                "RAY_AUTH_TOKEN": secrets.token_hex(32),
                "LONGNOTE_FAULTS_ARE_QUIET": "1",
                "OMP_NUM_THREADS": "1",
            }
            own["RAY_TMPDIR"] = quiet["HOME"]
            command = [sys.executable, "-m", "tests.faults.harness", *sys.argv[1:]]
            sys.exit(subprocess.run(command, env=os.environ | quiet | own).returncode)

    from tests.faults.rounds import disturb

    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(exist_ok=True)
        faults = (options.fault or FAULTS) * options.repeats
        tally = disturb(folder, options.workload or WORKLOADS, faults, options.seed)
    print("\n| Workload | Fault | The run went on | A rerun finished it |\n|---|---|---|---|")
    for workload, fault in dict.fromkeys(key[:2] for key in sorted(tally)):
        print(f"| {workload} | {fault} | {tally[workload, fault, False]} | {tally[workload, fault, True]} |")
    print(f"\n{tally.total()} faults; every result equalled the undisturbed one.")


if __name__ == "__main__":
    main()
