"""Quieten the libraries for the length of a run, and leave the calling program as it was."""

import faulthandler
import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray.data  # noqa: F401  # importing it sets its logger's level, so that must come first

from longnote.encoders.models.quiet import quiet_transformers

_LEVELS = {
    "ray": logging.ERROR,
    "ray.data": logging.ERROR,
    "ray.train": logging.CRITICAL,
    "ray.tune": logging.CRITICAL,
}


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Mute Ray and transformers. Workers use it too, since a Ray that the caller started relays their output."""
    with quiet_transformers(), ExitStack() as undo:
        for name, level in _LEVELS.items():
            logger = logging.getLogger(name)
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        yield


@contextmanager
def restoring_host() -> Iterator[None]:
    """Undo what Ray does to the process that drives it."""
    with warnings.catch_warnings(), ExitStack() as undo:
        undo.callback(_restore_handler, signal.SIGUSR1, signal.getsignal(signal.SIGUSR1))  # Tune takes it
        if not faulthandler.is_enabled():
            undo.callback(faulthandler.disable)
        if "PYTHONBREAKPOINT" not in os.environ:
            undo.callback(os.environ.pop, "PYTHONBREAKPOINT", None)
        for handler in logging.getLogger("ray").handlers:
            undo.callback(handler.setFormatter, handler.formatter)
        yield


def _restore_handler(number: signal.Signals, handler: Any) -> None:
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)
