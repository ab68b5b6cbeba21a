"""Show how long work goes: a bar in a terminal or a notebook, and a log line now and then elsewhere."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

with warnings.catch_warnings(action="ignore"):  # a notebook without ipywidgets gets the bar as text
    from tqdm.auto import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15
_BAR = "{l_bar}{bar}| {elapsed} gone, {remaining} left{postfix}"


@contextmanager
def progress(title: str, total: int, done: int = 0, delay: float = 0) -> Iterator[Callable[[int, str], None]]:
    """Yield a function to call with each amount of work finished, and a remark. The bar waits `delay` seconds."""
    has_screen = sys.stderr.isatty() or "ipykernel" in sys.modules
    started = last_line = time.monotonic()
    at_start = done

    def advance(amount: int, remark: str) -> None:
        nonlocal done, last_line
        done, now = done + amount, time.monotonic()
        bar.set_postfix_str(remark, refresh=False)
        bar.update(amount)
        is_worth_an_end = done == total and (not delay or last_line > started)
        if amount and not has_screen and (now - last_line >= _SECONDS_BETWEEN_LINES or is_worth_an_end):
            left = timedelta(seconds=round((now - started) * (total - done) / (done - at_start)))
            log.info("%s: %d%%, %s, %s left", title, 100 * done // total, remark, left)
            last_line = now

    with tqdm(
        desc=title, total=total, initial=done, delay=delay, bar_format=_BAR, disable=not has_screen
    ) as bar:
        yield advance
