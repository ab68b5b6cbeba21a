"""Log the held-out perplexity while workers train. They leave it in a file, as their output is not shown."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from longnote.storage import Location

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 5


@contextmanager
def logging_perplexity(progress: Location, steps: int) -> Iterator[None]:
    is_over = Event()

    def follow() -> None:
        shown = None
        while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
            with suppress(OSError):  # there is none before the first checkpoint
                if (last := progress.read_json()["curve"][-1]) != shown:
                    log.info(
                        f"Step {last['step']:,} of {steps:,}: held-out perplexity {last['perplexity']:,.1f}"
                    )
                    shown = last

    follower = Thread(target=follow)
    follower.start()
    try:
        yield
    finally:
        is_over.set()
        follower.join()
