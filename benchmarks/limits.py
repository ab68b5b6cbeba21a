"""CPU seconds and peak memory of ingest and embed, as one chart or one note grows.

python benchmarks/limits.py MODEL

A tiny model shows longnote's own costs, which a real one would hide.
"""

import csv
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_WORDS = "patient stable fever cough denies chest pain lungs clear plan continue fluids overnight noted mild"
_CASES = {
    "1 note": (1, 100),
    "25,000 notes of one patient": (25_000, 100),
    "50,000 notes of one patient": (50_000, 100),
    "one note of 2.5 MB": (1, 2_500_000),
    "one note of 5 MB": (1, 5_000_000),
}


def notes(count: int, size: int) -> Iterator[str]:
    """Distinct sentences with no blank line between them, which is the most work for the splitter."""
    rng, words = random.Random(0), _WORDS.split()
    for _ in range(count):
        sentences = (" ".join(rng.choices(words, k=12)).capitalize() + ". " for _ in range(size // 50))
        yield "".join(sentences)[:size]


def measure(*arguments: object) -> str:
    """CPU is the command's and its workers', as Ray's services add only by waiting. Memory is the largest's."""
    seconds: dict[int, float] = {}
    peak = 0
    command = psutil.Popen([sys.executable, "-m", "longnote", *map(str, arguments)], stderr=subprocess.PIPE)
    while command.poll() is None:
        with suppress(psutil.Error):
            for process in [command, *command.children(recursive=True)]:
                if process is command or process.name().startswith("ray::"):
                    seconds[process.pid] = sum(process.cpu_times()[:2])
                    peak = max(peak, process.memory_info().rss)
        time.sleep(0.3)
    if command.returncode:
        sys.exit(command.stderr.read().decode())
    return f"{sum(seconds.values()):.1f} s, {peak / 1e6:,.0f} MB"


def main(model: str) -> None:
    for name, shape in _CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            file, out = Path(folder, "notes.csv"), Path(folder, "out")
            with file.open("w", newline="") as stream:
                csv.writer(stream).writerows(
                    [("patient_id", "text"), *(("p", text) for text in notes(*shape))]
                )
            ingest = measure("ingest", file, "--out", out)
            embed = measure("embed", file, "--out", out, "--model", model, "--cpus", 1)
            print(f"| {name} | {ingest} | {embed} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
