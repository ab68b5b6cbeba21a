"""Run the speed benchmarks, one at a time, on an idle machine. docs/speed.md gives the method.

    python -m benchmarks.speed DATA WORK [NAME]...

Each result is kept in WORK/results, and is not measured again until its file is deleted. The chart is
WORK/speed.svg.
"""

import json
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

import torch

from benchmarks.speed import chart, encoders, jobs, volume
from benchmarks.speed.bench import Bench
from benchmarks.speed.long_run import long_run
from benchmarks.speed.old_store import old_store
from benchmarks.speed.shares import shares
from benchmarks.speed.small_work import small_work
from longnote.encoders.catalog import BERT

MEASUREMENTS = {
    measure.__name__: measure
    for measure in [
        *(shares, encoders.fresh_text, encoders.synthea, encoders.tcga, encoders.half_copied),
        *(small_work, old_store, long_run, jobs.rerun, jobs.int8_accuracy, jobs.nodes),
        *(volume.tenth, volume.full, volume.cohort, volume.trials),
    ]
}


def _instructions() -> list[str]:
    found = torch.cpu.get_capabilities()
    return [
        name for name in ("avx2", "avx512_f", "avx512_vnni", "avx512_bf16", "amx_bf16") if found.get(name)
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds cases_en, synthea and tcga, each with a notes.parquet")
    parser.add_argument("work", type=Path, help="a folder with 30 GB free")
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--model", default=BERT)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--patients", type=int, default=1000, help="of rerun and int8_accuracy")
    parser.add_argument("--seconds", type=int, default=600, help="of the long run")
    parser.add_argument(
        "--peers-python", default=sys.executable, help="one with the ONNX and OpenVINO back ends"
    )
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(MEASUREMENTS):
        parser.error(f"no measurement is called {min(unknown)}")
    bench = Bench(
        options.data,
        options.work.resolve(),
        options.model,
        options.rounds,
        options.patients,
        options.seconds,
        options.peers_python,
    )
    (results := bench.work / "results").mkdir(parents=True, exist_ok=True)
    for name in options.names or MEASUREMENTS:
        if not (file := results / f"{name}.json").exists():
            file.write_text(
                json.dumps(MEASUREMENTS[name](bench) | {"instructions": _instructions()}, indent=2)
            )
        print(f"{name}: {file.read_text()}", flush=True)
    chart.draw(results, bench.work / "speed.svg")


if __name__ == "__main__":
    main()
