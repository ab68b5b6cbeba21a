"""Run a command, and measure the time and memory of all its processes."""

import sys
import time
from contextlib import suppress

import psutil


def watch(*command: object, every: float = 2, **options: object) -> dict[str, float]:
    """Memory is the peak of the proportional set size, so that pages which processes share count once.

    It is read `every` so many seconds, which takes the command some of its CPU.
    """
    started, peak, own_peak, seconds = time.perf_counter(), 0, 0, {}
    run = psutil.Popen([*map(str, command)], **options)
    while True:
        memory = {}
        with suppress(psutil.Error):
            for process in [run, *run.children(recursive=True)]:
                memory[process.pid] = process.memory_full_info().pss
                seconds[process.pid] = sum(process.cpu_times()[:2])
        peak, own_peak = max(peak, sum(memory.values())), max(own_peak, memory.get(run.pid, 0))
        with suppress(psutil.TimeoutExpired):
            if status := run.wait(every):
                sys.exit(status)
            return {
                "wall seconds": time.perf_counter() - started,
                "CPU seconds": sum(seconds.values()),
                "GB": peak / 1e9,
                "driver GB": own_peak / 1e9,
            }


def watch_longnote(*arguments: object, **options: object) -> dict[str, float]:
    return watch(sys.executable, "-m", "longnote", *arguments, **options)
