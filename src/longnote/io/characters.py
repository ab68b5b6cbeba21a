"""Characters that cannot be stored or seen."""

import codecs
import unicodedata
from typing import Any

# A database that cuts UTF-16 text at a fixed length can leave half of an emoji, which no UTF-8 can hold.
REPLACE_SURROGATES = "longnote.replace_surrogates"  # for `errors=` in decoding. Other faults still raise

_UNSEEN = {"Zs", "Zl", "Zp", "Cc", "Cf", "Co"}


def without_surrogates(text: str) -> str:
    """Join the halves of each surrogate pair, and replace a lone half by U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def is_blank(text: str) -> bool:
    """Whether a text has only spaces, control characters and zero-width ones, as for the SQL macro of this name."""
    return all(unicodedata.category(character) in _UNSEEN for character in text)


def _replace_surrogate(error: Any) -> tuple[str, int]:
    _, end = codecs.lookup_error("surrogatepass")(error)
    return "\ufffd", end


codecs.register_error(REPLACE_SURROGATES, _replace_surrogate)
