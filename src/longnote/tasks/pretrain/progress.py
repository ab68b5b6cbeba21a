"""Show the step and the held-out perplexity while workers train. They leave both in a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from longnote.io.storage import Location
from longnote.progress import progress

_SECONDS_BETWEEN_LOOKS = 5


@contextmanager
def showing_perplexity(file: Location, steps: int) -> Iterator[None]:
    """Follow the file from another thread, for the length of the block."""
    is_over, first = Event(), file.read_json()["curve"][-1]["step"] if file.exists() else 0

    def follow(step: int) -> None:
        while True:
            has_ended = is_over.wait(_SECONDS_BETWEEN_LOOKS)
            with suppress(OSError):  # there is none before the first checkpoint
                last = file.read_json()["curve"][-1]
                advance(
                    last["step"] - step,
                    f"step {last['step']:,}, held-out perplexity {last['perplexity']:,.1f}",
                )
                step = last["step"]
            if has_ended:
                return

    with progress("Pretraining", steps, first) as advance:
        (follower := Thread(target=follow, args=[first])).start()
        try:
            yield
        finally:
            is_over.set()
            follower.join()
