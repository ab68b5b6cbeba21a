"""Run the speed benchmarks, one at a time, on an idle machine. docs/speed.md gives the method.

    python -m benchmarks.speed DATA WORK [NAME]...

Each result is kept in WORK/results, and is not measured again until its file is deleted. The chart is
WORK/speed.svg.
"""

import json
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

from benchmarks.speed import chart, encoders, jobs, volume
from benchmarks.speed.bench import Bench
from longnote.encoders.catalog import BERT

MEASUREMENTS = {
    measure.__name__: measure
    for measure in [
        *(encoders.fresh_text, encoders.synthea, encoders.tcga, encoders.half_copied),
        *(jobs.long_run, jobs.int8_accuracy, jobs.nodes),
        *(volume.tenth, volume.full, volume.cohort, volume.trials),
    ]
}


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds cases_en, synthea and tcga, each with a notes.parquet")
    parser.add_argument("work", type=Path, help="a folder with 30 GB free")
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--model", default=BERT)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--peers-python", default=sys.executable, help="one with the ONNX and OpenVINO back ends"
    )
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(MEASUREMENTS):
        parser.error(f"no measurement is called {min(unknown)}")
    bench = Bench(options.data, options.work.resolve(), options.model, options.rounds, options.peers_python)
    (results := bench.work / "results").mkdir(parents=True, exist_ok=True)
    for name in options.names or MEASUREMENTS:
        if not (file := results / f"{name}.json").exists():
            file.write_text(json.dumps(MEASUREMENTS[name](bench), indent=2))
        print(f"{name}: {file.read_text()}", flush=True)
    chart.draw(results, bench.work / "speed.svg")


if __name__ == "__main__":
    main()
