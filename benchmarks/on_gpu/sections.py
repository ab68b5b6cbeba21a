"""Run each section in a process of its own, so that a hang or a broken CUDA context loses no other.

A section is a generator. Each thing that it yields is a path of keys and then a value, and is saved at once.
"""

import json
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from on_gpu.absent import import_despite_absent

_LEAST_SECONDS = 3  # with less left, a section is not started


class CheckFailed(Exception):
    pass


class Skipped(Exception):
    pass


@dataclass(frozen=True)
class Bench:
    """What all sections share."""

    is_tiny: bool
    models: Path

    @property
    def device(self) -> str:
        return "cpu" if self.is_tiny else "cuda"


@dataclass(frozen=True)
class Section:
    function: str  # with its module in this folder
    subject: str
    seconds: float  # at most

    @property
    def name(self) -> str:
        return f"{self.function.partition('.')[2]} {self.subject}".strip()

    def load(self) -> Callable[[Bench, str], Iterator[tuple]]:
        module, _, function = self.function.partition(".")
        return getattr(import_despite_absent(f"{__package__}.{module}"), function)


_MACHINE = Section("machine.machine", "", 60)


def run_sections(
    sections: list[Section], bench: Bench, deadline: float, out: Path, judge: Callable[[dict], dict]
) -> bool:
    """Write the figures to `out` as they come, and return whether every section passed."""
    records: dict[str, dict] = {}

    def save() -> None:
        report = {"tiny": bench.is_tiny, "targets": judge(records), "sections": records}
        draft = out.with_name(f".{out.name}")
        draft.write_text(json.dumps(report, indent=2) + "\n")
        draft.replace(out)

    def run(section: Section, start_method: str) -> bool:
        record = records[section.name] = {"state": "running", "figures": {}}
        started = time.monotonic()
        end = min(started + section.seconds, deadline)
        for *keys, last, value in _figures(section, bench, end, start_method):
            place = record
            for key in keys:
                place = place.setdefault(key, {})
            place[last] = value
            save()
        print(f"{section.name}: {record['state']}, {time.monotonic() - started:.0f} s", flush=True)
        if "reason" in record:
            print(record["reason"], flush=True)
        return record["state"] in ("passed", "skipped")

    save()  # a path that cannot be written fails now
    for section in [_MACHINE, *sections]:
        with suppress(Exception):  # once, for all the forks. The section will report its own failure
            section.load()
    # If an import has started CUDA, no fork can use it. Spawned processes have to import everything again.
    start_method = next((method for method in ("fork", "spawn") if run(_MACHINE, method)), None)
    if start_method is None:
        return False
    passed = [run(section, start_method) for section in sections]
    return all(passed)


def _figures(section: Section, bench: Bench, end: float, start_method: str) -> Iterator[tuple]:
    started = time.monotonic()
    if end - started < _LEAST_SECONDS:
        yield "state", "not run"
        return
    context = multiprocessing.get_context(start_method)
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_in_own_process, args=(section, bench, writer))
    process.start()
    writer.close()
    try:
        while (left := end - time.monotonic()) > 0 and reader.poll(left):
            yield (message := reader.recv())
            if message[0] == "state":
                break
        else:
            yield "state", "timed out"
    except EOFError:
        yield "reason", "Its process died."
        yield "state", "failed"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with its workers
        process.kill()
        process.join(5)
    yield "seconds", round(time.monotonic() - started, 1)


def _in_own_process(section: Section, bench: Bench, writer: Connection) -> None:
    os.setsid()
    state = "passed"
    try:
        for figure in section.load()(bench, section.subject):
            writer.send(("figures", *figure))
    except (Skipped, CheckFailed) as error:
        state = "skipped" if isinstance(error, Skipped) else "failed"
        writer.send(("reason", str(error)))
    except Exception:
        state = "failed"
        writer.send(("reason", traceback.format_exc()))
    writer.send(("state", state))
