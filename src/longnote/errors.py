"""The errors that longnote raises, and the means to keep note text out of them."""

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """The user's input or settings are at fault. The message names the cause and the fix."""


class RedactedError(RuntimeError):
    """Stands in for an exception whose message may quote a note."""


@contextmanager
def redacted() -> Iterator[None]:
    """Keep an exception's type and stack but drop its message: libraries quote the rows they reject."""
    try:
        yield
    except (InputError, RedactedError, OSError, MemoryError):
        raise
    except Exception as error:
        stack = "".join(traceback.format_tb(error.__traceback__))
        raise RedactedError(
            f"{type(error).__name__} (message withheld, as it may quote a note)\n{stack}"
        ) from None


_USER_AND_KEY = re.compile(r"(?<=://)[^/:@\s]*:\S*@")
_QUERY = re.compile(r"(\w://[^?\n]*)\?(\S*)")
_OPEN_OPTIONS = ("endpoint_override", "region", "scheme", "force_virtual_addressing")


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
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
