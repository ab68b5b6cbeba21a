"""Show how encoding goes: a bar on a terminal, plain lines elsewhere."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def encoding_progress(total_bytes: int) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the bytes and tokens of each finished shard."""
    console = Console(stderr=True)
    started = last_line = time.monotonic()
    bytes_done = tokens_done = 0
    columns = [TextColumn("Encoding"), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")]
    bar = Progress(*columns, console=console)
    task = bar.add_task("starting workers", total=total_bytes)

    def advance(text_bytes: int, tokens: int) -> None:
        nonlocal bytes_done, tokens_done, last_line
        bytes_done, tokens_done, now = bytes_done + text_bytes, tokens_done + tokens, time.monotonic()
        left = timedelta(seconds=round((now - started) * (total_bytes - bytes_done) / bytes_done))
        pace = f"{tokens_done / (now - started):,.0f} tokens/s, {left} left"
        bar.update(task, completed=bytes_done, description=pace)
        if not console.is_terminal and (
            now - last_line >= _SECONDS_BETWEEN_LINES or bytes_done == total_bytes
        ):
            log.info("Encoding: %d%%, %s", 100 * bytes_done // total_bytes, pace)
            last_line = now

    if console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance
