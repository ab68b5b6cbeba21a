"""The errors that longnote raises, and the means to keep note text out of them."""

import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

SHOW_ERRORS = "LONGNOTE_SHOW_ERRORS"
_SHOWN = "[may quote a note] "
_INTERRUPTED = re.compile(r"^(Query interrupted|KeyboardInterrupt)$", re.MULTILINE)  # as DuckDB words it


class InputError(Exception):
    """The user's input or settings are at fault. The message names the cause and the fix."""


class StartError(RuntimeError):
    """Ray did not start, through no fault of the input. The message names the cause and the fix."""


class RedactedError(RuntimeError):
    """Stands in for an exception whose message may quote a note."""


@contextmanager
def redacted() -> Iterator[None]:
    """Keep an exception's type and stack but drop its message: libraries quote the rows they reject.

    With LONGNOTE_SHOW_ERRORS=1 the message follows the stack, in lines that `without_shown` removes.
    An interruption that a library has turned into an error becomes a KeyboardInterrupt again.
    """
    earlier = sys.exception()
    try:
        yield
    except Exception as error:
        if _is_interruption(error, earlier):
            raise KeyboardInterrupt from None
        if isinstance(error, InputError | StartError | RedactedError | OSError | MemoryError):
            raise
        stack = "".join(traceback.format_tb(error.__traceback__))
        shown = [_SHOWN + line for line in str(error).splitlines()] if shows_errors() else []
        raise RedactedError(
            f"{type(error).__name__} (message withheld from this line, as it may quote a note; "
            f"{SHOW_ERRORS}=1 shows it below)\n{stack}" + "\n".join(shown)
        ) from None


def shows_errors() -> bool:
    """Whether the user has asked for the messages that `redacted` withholds."""
    return os.environ.get(SHOW_ERRORS) == "1"


def without_shown(text: str) -> str:
    """An error's text, fit for a file: without the messages that LONGNOTE_SHOW_ERRORS added."""
    return "\n".join(line for line in text.split("\n") if _SHOWN.strip() not in line)


def _is_interruption(error: BaseException | None, earlier: BaseException | None) -> bool:
    if error is None or error is earlier:
        return False
    if isinstance(error, KeyboardInterrupt) or _INTERRUPTED.search(str(error)):
        return True
    return _is_interruption(error.__context__, earlier)


def check_format(what: str, found: object, known: int) -> None:
    """Refuse something stored in a format that this version cannot read."""
    if found != known:
        raise InputError(
            f"{what} has format {found}, and this longnote reads format {known}. Upgrade longnote."
        )


_USER_AND_KEY = re.compile(r"(?<=://)[^/:@\s]*:\S*@")
_QUERY = re.compile(r"(\w://[^?\n]*)\?(\S*)")
_OPEN_OPTIONS = ("endpoint_override", "region", "scheme", "tls_ca_file_path", "retry_limit_seconds")


def without_credentials(text: str) -> str:
    """Remove keys and tokens from every URI in the text. What says where the store is stays."""

    def open_part(uri: re.Match[str]) -> str:
        kept = "&".join(option for option in uri[2].split("&") if option.partition("=")[0] in _OPEN_OPTIONS)
        return f"{uri[1]}?{kept}" if kept else uri[1]

    return _QUERY.sub(open_part, _USER_AND_KEY.sub("", text))


def reason_of(error: Exception) -> str:
    """An operating system's or object store's own words for a failure."""
    return without_credentials(getattr(error, "strerror", None) or str(error)).rstrip(".")


_LABEL = re.compile(r"[\w/:-][\w/:.-]*( [\w/:-]+){0,2}")


def is_label(value: str) -> bool:
    """Whether a value is short and plain enough to be an id or a name, and so may be shown."""
    return len(value) <= 64 and bool(_LABEL.fullmatch(value))


def list_labels(values: Iterable[str], most: int = 30) -> str:
    """List ids, categories or column names from a user's file, hiding any that could be prose."""
    shown = [value if is_label(value) else "(not shown)" for value in values]
    shown = [f"'{label}'" if re.search(r"--[a-z]", label) else label for label in shown]  # not a flag
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
