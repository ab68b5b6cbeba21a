"""End a command cleanly on Ctrl-C or SIGTERM."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_NAMES: dict[int, str] = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM"}
_SECONDS_TO_STOP = 20  # less than the 30 after which Kubernetes and Slurm kill


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Unwind as for Ctrl-C, print one line, and exit with 128 plus the signal's number."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        if not received:  # a second signal would break off the cleaning up
            received.append(number)
            raise KeyboardInterrupt

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.enter_context(_deadline())
            for number in _NAMES:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    undo.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        finally:
            if received:  # whatever the interruption has become on its way up
                sys.exit(_say_stopped(received[0]))


@contextmanager
def _deadline() -> Iterator[None]:
    """Exit at once if stopping takes too long. A run survives that, and Ray ends with its parent.

    Python runs no handler during a long native call, such as a query, but it does write to the wake-up pipe.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    ended = threading.Event()

    def watch() -> None:
        with os.fdopen(reader, "rb", buffering=0) as numbers:
            while byte := numbers.read(1):
                if byte[0] in _NAMES and not ended.wait(_SECONDS_TO_STOP):
                    os._exit(_say_stopped(byte[0]))

    threading.Thread(target=watch, daemon=True).start()
    before = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(before)
        os.close(writer)


def _say_stopped(number: int) -> int:
    print(f"Stopped by {_NAMES[number]}. Run the same command again to resume.", file=sys.stderr, flush=True)
    return 128 + number
