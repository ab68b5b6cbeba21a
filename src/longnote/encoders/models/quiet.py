"""Keep transformers' warnings and progress bars from the user, without muting it for the calling program."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import transformers


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Let only transformers' errors through. Also a decorator."""
    logger = transformers.logging.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    # Not `disable_progress_bar`, which also overwrites the hub's settings.
    hook = transformers.logging.set_tqdm_hook(
        lambda bar, arguments, options: bar(*arguments, **options | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(hook)
        logger.setLevel(level)
