"""Attempt a trial, on a Tune worker or in the calling process."""

import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from longnote.engine.host import quiet_libraries
from longnote.errors import InputError, RedactedError, redacted

T = TypeVar("T")


def attempt(work: Callable[[T], None], trial: T) -> str:
    """Run a trial, and return why it failed, or "".

    An exception is a result, since running again would not cure it.
    """
    try:
        with redacted(), quiet_libraries():
            work(trial)
    except (InputError, RedactedError, MemoryError, OSError) as error:
        return str(error) or type(error).__name__
    return ""


def run_in_process(
    work: Callable[[T], None], trials: Sequence[T], threads: int, count_one: Callable[[], None]
) -> list[str]:
    """Run the trials one after another, and return why each failed, or ""."""
    reasons = []
    with _like_a_worker(threads):
        for trial in trials:
            reasons.append(attempt(work, trial))
            count_one()
    return reasons


@contextmanager
def _like_a_worker(threads: int) -> Iterator[None]:
    """Give trials what a fresh worker has, and afterwards give the caller its own threads and seeds back."""
    import torch  # Tune's workers import this module, and most of them need no torch

    from longnote.encoders.inference.tensors import using_threads

    with (
        using_threads(threads),  # the order of a sum, and so its last digits, depends on the threads
        threadpool_limits(threads),
        warnings.catch_warnings(action="ignore"),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.random.fork_rng(devices=[]),
        ExitStack() as undo,
    ):
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        yield
