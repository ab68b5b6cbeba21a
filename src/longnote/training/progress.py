"""Show the step and the last measurement while workers train. They leave both in a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event, Thread
from typing import Any

from longnote.io.storage import Location
from longnote.progress import progress
from longnote.training.loop import Hooks, State
from longnote.training.steps import rank_and_workers

PROGRESS = "progress.json"

_SECONDS_BETWEEN_LOOKS = 5


def record_progress(file: Location, facts: dict[str, Any]) -> None:
    """Write facts that hold a `curve`, if this is the first worker."""
    if rank_and_workers()[0] == 0:
        file.write_json(facts)


def recording_progress(hooks: Hooks, file: Location, facts: dict[str, Any]) -> Hooks:
    """The same hooks, which also record the facts and the curve after each checkpoint."""

    def checkpoint(state: State) -> None:
        hooks.after_epoch(state)
        record_progress(file, facts | {"curve": state["curve"]})

    return replace(hooks, after_epoch=checkpoint)


@contextmanager
def showing_progress(title: str, file: Location, steps: int, remark: str) -> Iterator[None]:
    """Follow the file from another thread, for the length of the block. `remark` formats a point of the curve."""
    is_over, first = Event(), file.read_json()["curve"][-1]["step"] if file.exists() else 0

    def follow(step: int) -> None:
        while True:
            has_ended = is_over.wait(_SECONDS_BETWEEN_LOOKS)
            with suppress(OSError):  # there is none before the first checkpoint
                last = file.read_json()["curve"][-1]
                advance(last["step"] - step, remark.format(**last))
                step = last["step"]
            if has_ended:
                return

    with progress(title, steps, first) as advance:
        (follower := Thread(target=follow, args=[first])).start()
        try:
            yield
        finally:
            is_over.set()
            follower.join()
